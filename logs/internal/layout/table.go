package layout

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

var (
	hashedName = regexp.MustCompile(`--[0-9a-f]{16}$`)
	notInSlug  = regexp.MustCompile(`[^A-Za-z0-9]+`)
	tableName  = regexp.MustCompile(`^(\w{1,64}:)?\w[\w.-]{0,189}$`)
)

// isPlain reports whether a name matches [a-z0-9_][a-z0-9_.-]{0,63}. It avoids
// a regular expression, because it runs on every table's name for each new
// system.
func isPlain(name string) bool {
	for i := range len(name) {
		c := name[i]
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '_' && (i == 0 || c != '.' && c != '-') {
			return false
		}
	}
	return len(name) >= 1 && len(name) <= 64
}

// SystemName returns the part of a table's name that stands for a system.
//
// A plain lower-case id stays as it is. Any other id becomes a readable slug and a hash, and so does a plain id that
// looks like such a result. No name has a capital letter, so names also differ in stores that ignore letter case.
func SystemName(system string) string {
	if isPlain(system) && !hashedName.MatchString(system) {
		return system
	}
	slug := strings.ToLower(strings.Trim(notInSlug.ReplaceAllString(system, "_"), "_"))
	return withNameHash(cmp.Or(slug, "x"), system)
}

// withNameHash returns the start of a slug, followed by a hash of the system that the slug stands for.
func withNameHash(slug, system string) string {
	sum := sha256.Sum256([]byte(system))
	return fmt.Sprintf("%.32s--%x", slug, sum[:8])
}

// Table checks the name of a table, and returns it as HBase lists it: without the default namespace.
func Table(name string) (string, error) {
	if !tableName.MatchString(name) {
		return "", fmt.Errorf("%.80q is not a table name: use up to 190 ASCII letters, digits, '_', '.' and '-', "+
			"after an optional namespace and ':'", name)
	}
	if strings.HasPrefix(name, "hbase:") {
		return "", fmt.Errorf("%.80q is in HBase's own namespace: choose another", name)
	}
	return strings.TrimPrefix(name, "default:"), nil
}

// Template names one table for each system.
type Template struct{ prefix, suffix string }

// ParseTemplate reads a template such as "log_{system}".
func ParseTemplate(s string) (Template, error) {
	const placeholder = "{system}"
	if strings.Count(s, placeholder) != 1 {
		return Template{}, fmt.Errorf(`%.80q must hold {system} once, as in "log_{system}"`, s)
	}
	prefix, suffix, _ := strings.Cut(strings.TrimPrefix(s, "default:"), placeholder)
	if prefix == "" && suffix == "" {
		return Template{}, fmt.Errorf(`%q would let a record name any table: add a prefix, as in "log_{system}"`, s)
	}
	if _, err := Table(prefix + strings.Repeat("x", 64) + suffix); err != nil || strings.Contains(suffix, ":") {
		return Template{}, fmt.Errorf("%.80q is not a valid pattern for table names: around {system}, use up to 126 ASCII letters, "+
			"digits, '_', '.' and '-', after an optional namespace and ':'", s)
	}
	return Template{prefix, suffix}, nil
}

// Table returns the name of a system's table.
func (t Template) Table(system string) string { return t.prefix + SystemName(system) + t.suffix }

// Matches reports whether the template could have produced the name.
func (t Template) Matches(table string) bool {
	rest, hasPrefix := strings.CutPrefix(table, t.prefix)
	name, hasSuffix := strings.CutSuffix(rest, t.suffix)
	return hasPrefix && hasSuffix && isPlain(name)
}
