package logs

import (
	"path/filepath"
	"regexp"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/search"
)

// An indexOwner is a sink as the claims on its indices know it.
type indexOwner struct {
	owner
	sources []*Source
}

func (s *Sink) indexOwner() indexOwner { return indexOwner{s.owner(), s.from} }

func (o indexOwner) Signature() string              { return o.String() }
func (o indexOwner) Signed(signature string) bool   { return o.signed(signature) }
func (o indexOwner) Outdates(signature string) bool { return o.outdates(signature) }
func (indexOwner) Describe(signature string) string { return parseSignature(signature).String() }

// Reads cannot rule out a file for a source that takes records from senders or agents, which keep their own origins.
func (o indexOwner) Reads(topic, file string) search.Evidence {
	evidence := search.Foreign
	for _, source := range o.sources {
		switch in := source.input.(type) {
		case *filesInput:
			if file != "" && in.reads(file) {
				return search.Own
			}
			continue
		case *kafkaInput:
			if topic != "" && in.reads(topic) {
				return search.Own
			}
		}
		if file != "" {
			evidence = search.Possible
		}
	}
	return evidence
}

// reads reports whether a pattern matches the file, or the file that it is a rotated copy of.
func (in *filesInput) reads(file string) bool {
	return slices.ContainsFunc(in.groups, func(g fileGroup) bool {
		return slices.ContainsFunc(g.paths, func(path conf.Text) bool {
			pattern := absolute(expanded(path))
			return file == pattern || doublestar.MatchUnvalidated(filepath.ToSlash(pattern)+"{,[.-]*}", file)
		})
	})
}

func (in *kafkaInput) reads(topic string) bool {
	if pattern := expanded(in.pattern); pattern != "" {
		matched, _ := regexp.MatchString("^(?:"+pattern+")$", topic) // a bad pattern reads nothing
		return matched
	}
	return slices.ContainsFunc(in.topics, func(t conf.Text) bool { return expanded(t) == topic })
}

// expanded returns the text as it is written if one of its variables is not set.
func expanded(t conf.Text) string {
	value, err := conf.Resolve(func(env *conf.Env) (string, error) { return env.Expand(t), nil })
	if err != nil {
		return t.String()
	}
	return value
}
