package logs

// A row in HBase names no owner, and neither does one that an earlier release wrote to SQLite. Whether a sink wrote it is
// then judged by the record's origin.

import (
	"maps"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/spout/kafka"
)

// An author says who wrote a row.
type author int

const (
	anotherProgram author = iota
	anotherSink
	perhapsThisSink // it came through an agent or from a sender, and so its origin does not name a source
	thisSink
)

// An authorship judges rows for one sink. It is safe for concurrent use.
type authorship struct {
	tables  *tables
	sources []func(rowOrigin) author
	// keptLonger has the sources of the file's other sinks that write to the same tables, and keep their rows longer.
	keptLonger []func(rowOrigin) author

	mu     sync.Mutex
	judged map[rowOrigin]author
}

// A rowOrigin is what a row's author follows from.
type rowOrigin struct{ table, system, file, topic string }

// A tableOutput is an output that keeps tables.
type tableOutput interface {
	retention() *tableSettings
	// place is the same for two sinks whose tables of one name are one table.
	place() string
}

func (s *tableSettings) retention() *tableSettings { return s }

func (s *tableSettings) lifetime() retention.Ages { return retention.Ages{Delete: s.ttl} }

// naming returns the settings that name the tables.
func (s *tableSettings) naming() string {
	text := expanded(s.template)
	for _, system := range slices.Sorted(maps.Keys(s.named)) {
		text += " " + system + "=" + expanded(s.named[system])
	}
	return text
}

func newAuthorship(sink *Sink, t *tables) *authorship {
	a := &authorship{tables: t, judged: map[rowOrigin]author{}}
	for _, source := range sink.from {
		a.sources = append(a.sources, source.authorOf())
	}
	own := sink.output.(tableOutput)
	for _, other := range sink.config.Sinks {
		out, ok := other.output.(tableOutput)
		if !ok || out.place() != own.place() || out.retention().template.String() != own.retention().template.String() ||
			!retention.Outlives(out.retention().ttl, own.retention().ttl) {
			continue
		}
		for _, source := range other.from {
			a.keptLonger = append(a.keptLonger, source.authorOf())
		}
	}
	return a
}

// authorOf returns the test of whether a row came from the source. A source whose variables are not set here matches
// nothing for certain.
func (s *Source) authorOf() func(rowOrigin) author {
	certain, relays := func(rowOrigin) bool { return false }, true
	switch in := s.input.(type) {
	case *filesInput:
		if settings, err := conf.Resolve(in.settings); err == nil {
			certain, relays = func(o rowOrigin) bool { return o.topic == "" && settings.PatternOf(o.file) != "" }, false
		}
	case *kafkaInput:
		if cfg, err := conf.Resolve(in.inline); err == nil {
			relays = in.trustHeaders || in.events != nil
			certain = func(o rowOrigin) bool {
				_, read := sharedTopic(kafka.Config{Topics: []string{o.topic}}, cfg)
				return o.topic != "" && read
			}
		}
	default: // a server, which only its fixed system can tell from another
		certain = func(o rowOrigin) bool { return o.topic == "" && o.system == s.fixedSystem() }
	}
	return func(o rowOrigin) author {
		switch {
		case certain(o):
			return thisSink
		case relays && o.topic == "":
			return perhapsThisSink
		}
		return anotherSink
	}
}

// fixedSystem returns the source's `system`, or "" if it has none that is known here.
func (s *Source) fixedSystem() string {
	system, err := conf.Resolve(func(env *conf.Env) (string, error) { return env.Expand(s.parsing.system), nil })
	if err != nil {
		return ""
	}
	return system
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
	who, known := a.judged[o]
	if known {
		return who
	}
	who = anotherSink
	if o.table == a.tables.of(o.system) || o.table == a.tables.template.Table(o.system) {
		for _, source := range a.sources {
			who = max(who, source(o))
		}
	}
	if slices.ContainsFunc(a.keptLonger, func(source func(rowOrigin) author) bool { return source(o) >= who }) {
		who = anotherSink
	}
	if len(a.judged) >= 4096 {
		clear(a.judged)
	}
	a.judged[o] = who
	return who
}
