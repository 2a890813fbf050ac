package logs

import (
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/search"
)

func (out *elasticOutput) lifetime() retention.Ages {
	return retention.Ages{Close: out.spec.CloseAfter, Delete: out.spec.DeleteAfter}
}

func (out *elasticOutput) location() (store, naming string) {
	return expandedSet(out.urls), expanded(out.index) + " " + string(out.spec.Roll)
}

// An indexOwner is a sink as the claims on its indices know it.
type indexOwner struct {
	*owner
	sources []func(rowOrigin) author
}

func (s *Sink) indexOwner(deployed string) indexOwner {
	o := indexOwner{owner: s.owner(deployed)}
	for _, source := range s.from {
		o.sources = append(o.sources, source.authorOf())
	}
	return o
}

func (o indexOwner) Reads(system, topic, file string) (search.Evidence, []int) {
	who := anotherSink
	for _, source := range o.sources {
		who = max(who, source(rowOrigin{system: system, topic: topic, file: file}))
	}
	if who == anotherSink {
		return search.Foreign, nil
	}
	inputs := o.inputsOf(&Record{System: system, Origin: Origin{Topic: topic, File: file}})
	if who == thisSink {
		return search.Own, inputs
	}
	return search.Possible, inputs
}
