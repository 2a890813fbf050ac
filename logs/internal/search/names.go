// Package search keeps log records in Elasticsearch or OpenSearch.
//
// The indices of one system are a series, with one index for each period:
//
//	log-shop-2026q4     an index, which is written to
//	log-shop-2026q4_2   its second part, made when the first is full
//	log-shop-outliers   the index for records whose periods have none
//	log-shop            the series' stem, and its alias
//	log                 the alias over every series
//	topo-log-shop       the series' template
//
// chain.go explains which index takes a record, and why it is then in no other. claims.go explains which sink may
// close and delete an index.
//
// The names and the documents are stored formats, which docs/logs/search.md describes and the tests pin. The package
// uses only what Elasticsearch 7.10 and OpenSearch 2 share, without any module: no scripts, no `flattened`, no points in
// time and no life-cycle policies.
package search

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/layout"
)

const (
	placeholder = "{system}"
	undated     = "undated"
	outliers    = "outliers"
)

var legalName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,127}$`)

// Naming gives each system the stem of its indices' names.
type Naming struct {
	pattern, prefix, suffix string
	alias                   string // empty if the one stem serves
}

// ParseNaming reads a pattern such as "log-{system}", and the alias over all systems. A pattern without {system} puts
// them all in one series. An empty alias means what stands before {system}.
func ParseNaming(pattern, alias string) (Naming, error) {
	n := Naming{pattern: pattern, alias: alias}
	n.prefix, n.suffix, _ = strings.Cut(pattern, placeholder)
	switch {
	case n.prefix == "" && pattern != "":
		return n, fmt.Errorf(`the index %.80q would let a record name any index: add a prefix, as in "log-{system}"`,
			pattern)
	case !legalName.MatchString(n.prefix + n.suffix):
		return n, fmt.Errorf("%.80q is not a valid pattern for index names: around one {system}, use up to 128 lower-case ASCII "+
			"letters, digits, '_', '.' and '-', and start with a letter or a digit", pattern)
	case alias == "":
		n.alias = strings.TrimRight(n.prefix, "_.-")
	case !legalName.MatchString(alias):
		return n, fmt.Errorf("%.80q is not an alias: use up to 128 lower-case ASCII letters, digits, '_', '.' and '-', "+
			"and start with a letter or a digit", alias)
	}
	_, isIndex := n.split(n.alias, time.UTC)
	if isIndex || n.perSystem() && n.isStem(n.alias) {
		return n, errors.New("the alias " + n.alias + " could be the name of one system's alias or index: choose another")
	}
	return n, nil
}

func (n Naming) perSystem() bool { return n.pattern != n.prefix }

// stem returns the prefix that the names of a system's indices share.
//
// Each '-' in the system's name becomes a '~', which layout.SystemName never
// returns. So the hyphen before the period marks the end of the system:
// "log-shop-*" never matches an index of "shop-eu", and one system's alias is
// never the name of another system's index.
func (n Naming) stem(system string) string {
	if !n.perSystem() {
		return n.prefix
	}
	return n.prefix + strings.ReplaceAll(layout.SystemName(system), "-", "~") + n.suffix
}

var systemPart = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.~]{0,63}$`)

func (n Naming) isStem(s string) bool {
	if !n.perSystem() {
		return s == n.prefix
	}
	rest, hasPrefix := strings.CutPrefix(s, n.prefix)
	system, hasSuffix := strings.CutSuffix(rest, n.suffix)
	return hasPrefix && hasSuffix && systemPart.MatchString(system)
}

// An address is the name that the sink gives an index.
type address struct {
	stem   string
	Period Period
	part   int // from 1
}

func (a address) name() string {
	if a.part > 1 {
		return a.stem + "-" + a.Period.Name + "_" + strconv.Itoa(a.part)
	}
	return a.stem + "-" + a.Period.Name
}

// split parses an index's name, and reports whether this naming could have
// produced it.
func (n Naming) split(index string, zone *time.Location) (a address, ok bool) {
	at := strings.LastIndexByte(index, '-')
	if at < 0 || !n.isStem(index[:at]) {
		return a, false
	}
	period, part, _ := strings.Cut(index[at+1:], "_")
	number, _ := strconv.Atoi(part) // a name with no proper number fails the comparison below
	a.stem, a.part = index[:at], max(number, 1)
	a.Period, ok = parsePeriod(period, zone)
	return a, ok && a.name() == index
}

// aliases returns the aliases that an open index of the series has.
func (n Naming) aliases(stem string) []string {
	if n.alias == stem {
		return []string{stem}
	}
	return []string{stem, n.alias}
}
