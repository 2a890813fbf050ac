package layout

import (
	"fmt"
	"regexp"
	"strings"
)

var topicPart = regexp.MustCompile(`^[A-Za-z0-9._-]*$`)

// Topics names the Kafka topic of each system. If the template has no {system},
// all systems share one topic.
type Topics struct {
	prefix, suffix string
	perSystem      bool
}

// ParseTopics reads a topic's name, or a template such as "log.{system}".
func ParseTopics(s string) (Topics, error) {
	var t Topics
	t.prefix, t.suffix, t.perSystem = strings.Cut(s, "{system}")
	fixed := t.prefix + t.suffix
	switch {
	case t.perSystem && fixed == "":
		return t, fmt.Errorf(`%q would let a record name any topic: add a prefix, as in "log.{system}"`, s)
	case !topicPart.MatchString(fixed) || s == "" || s == "." || s == "..",
		len(t.Topic(strings.Repeat("x", 64))) > 249:
		return t, fmt.Errorf("%.80q is not a valid pattern for topic names: use up to 249 ASCII letters, digits, '.', '_' and '-', "+
			"or up to 185 and {system} once", s)
	}
	return t, nil
}

// Single returns the one topic of all systems, or "" if each has its own.
func (t Topics) Single() string {
	if t.perSystem {
		return ""
	}
	return t.prefix
}

// Topic returns the name of a system's topic.
//
// The system stands in it as in a table's name, except that one with a dot gets the hashed form too: Kafka refuses to
// create a topic that differs from another only in '.' and '_'.
func (t Topics) Topic(system string) string {
	if !t.perSystem {
		return t.prefix
	}
	name := SystemName(system)
	if strings.Contains(name, ".") {
		name = withNameHash(strings.ReplaceAll(name, ".", "_"), system)
	}
	return t.prefix + name + t.suffix
}

// Matches reports whether a template with {system} could have produced the name.
func (t Topics) Matches(topic string) bool {
	return t.perSystem && Template{t.prefix, t.suffix}.Matches(topic)
}

// Pattern returns a regular expression for the whole name of each topic.
func (t Topics) Pattern() string {
	if !t.perSystem {
		return regexp.QuoteMeta(t.prefix)
	}
	return regexp.QuoteMeta(t.prefix) + "[a-z0-9_-]+" + regexp.QuoteMeta(t.suffix)
}
