package logs

import "github.com/topo/topo/logs/internal/search"

// An indexOwner is a sink as the claims on its indices know it.
type indexOwner struct {
	owner
	sources []func(rowOrigin) author
}

func (s *Sink) indexOwner() indexOwner {
	o := indexOwner{owner: s.owner()}
	for _, source := range s.from {
		o.sources = append(o.sources, source.authorOf())
	}
	return o
}

func (o indexOwner) Signature() string              { return o.String() }
func (o indexOwner) Signed(signature string) bool   { return o.signed(signature) }
func (o indexOwner) Outdates(signature string) bool { return o.outdates(signature) }
func (indexOwner) Describe(signature string) string { return parseSignature(signature).String() }

func (o indexOwner) Reads(system, topic, file string) search.Evidence {
	who := anotherSink
	for _, source := range o.sources {
		who = max(who, source(rowOrigin{system: system, topic: topic, file: file}))
	}
	switch who {
	case thisSink:
		return search.Own
	case perhapsThisSink:
		return search.Possible
	}
	return search.Foreign
}
