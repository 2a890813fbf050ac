package sink

// A row in HBase names no owner, and neither does a row that an earlier release wrote to SQLite. Whether a sink wrote
// such a row is judged by the origin of its record.

import (
	"sync"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/logs/internal/tablemap"
)

// An author says who wrote a row. A greater value is more certain to be this sink.
type author int

const (
	anotherProgram author = iota
	anotherSink
	perhapsRelayed  // the record came from a topic that the sink does not read, but an earlier hop may
	perhapsThisSink // the record came through an agent or from a sender, so its origin does not name a source
	thisSink
)

// An authorship judges who wrote the rows in one sink's tables. It is safe for concurrent use.
type authorship struct {
	tables  *tablemap.Map
	sources authorTests
	// keptLonger has the sources of the file's other sinks that write to the same tables, and keep their rows longer.
	keptLonger authorTests

	mu     sync.Mutex
	judged map[rowOrigin]author
}

// authorTests has the result of authorOf for each of several sources.
type authorTests []func(rowOrigin) author

func authorsOf(sources []*source.Source) (tests authorTests) {
	for _, source := range sources {
		tests = append(tests, authorOf(source))
	}
	return tests
}

// of returns the most certain answer among the sources.
func (tests authorTests) of(o rowOrigin) author {
	verdict := anotherSink
	for _, test := range tests {
		verdict = max(verdict, test(o))
	}
	return verdict
}

// A rowOrigin holds the parts of a row that show who wrote it.
type rowOrigin struct{ table, system, file, topic string }

// A tableOutput is an output that keeps tables.
type tableOutput interface {
	Shared() *tablemap.Config
	// place is the same for two sinks whose tables of one name are one table.
	place() string
}

func newAuthorship(sink *Sink, t *tablemap.Map) *authorship {
	a := &authorship{tables: t, sources: authorsOf(sink.From), judged: map[rowOrigin]author{}}
	own := sink.Output.(tableOutput)
	for _, other := range sink.config.Sinks {
		out, ok := other.Output.(tableOutput)
		if ok && out.place() == own.place() && out.Shared().Template.String() == own.Shared().Template.String() &&
			retention.Outlives(out.Shared().TTL, own.Shared().TTL) {
			a.keptLonger = append(a.keptLonger, authorsOf(other.From)...)
		}
	}
	return a
}

// authorOf returns a function that judges whether a row came from the source. If the source's variables are not set
// here, no row is certain to have come from it.
func authorOf(s *source.Source) func(rowOrigin) author {
	certain, relays := func(rowOrigin) bool { return false }, true
	switch in := s.Input.(type) {
	case *source.Files:
		if settings, err := conf.Resolve(in.Settings); err == nil {
			certain, relays = func(o rowOrigin) bool { return o.topic == "" && settings.PatternOf(o.file) != "" }, false
		}
	case *source.Kafka:
		if cfg, err := conf.Resolve(in.Inline); err == nil {
			certain, relays = func(o rowOrigin) bool { return kafkaio.ReadsTopic(cfg, o.topic) }, in.Relays()
		}
	default: // a server, whose records only its fixed system can tell from another server's
		certain = func(o rowOrigin) bool { return o.topic == "" && o.system == s.FixedSystem() }
	}
	_, isKafka := s.Input.(*source.Kafka)
	return func(o rowOrigin) author {
		switch {
		case certain(o):
			return thisSink
		case relays && o.topic == "":
			return perhapsThisSink
		case relays && isKafka:
			return perhapsRelayed
		}
		return anotherSink
	}
}

func (a *authorship) of(row layout.Row) author {
	if _, ok := layout.Order(row.Key); !ok {
		return anotherProgram
	}
	found := gjson.GetManyBytes(row.JSON, "system", "origin.file", "origin.topic")
	o := rowOrigin{row.Table, found[0].Str, found[1].Str, found[2].Str}
	if o.system == "" {
		return anotherProgram
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	verdict, known := a.judged[o]
	if known {
		return verdict
	}
	verdict = anotherSink
	if a.tables.IsTableOf(o.table, o.system) {
		verdict = a.sources.of(o)
	}
	if a.keptLonger.of(o) >= verdict {
		verdict = anotherSink
	}
	if len(a.judged) >= 4096 {
		clear(a.judged)
	}
	a.judged[o] = verdict
	return verdict
}
