package logs

import (
	"context"
	"maps"
	"slices"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/topology"
)

// Sink is one entry of the configuration's `sinks`: a store that records are written to and read back from.
type Sink struct {
	name   string
	kind   string
	from   []*Source
	tasks  int
	hosts  map[string]string
	output output
	config *Config
}

// An output is one kind of sink.
type output interface {
	addBolt(t *topology.Topology, s *Sink, in topology.Input[Record])
	check(ctx context.Context) error
	open(ctx context.Context) (archive, error)
	audit(ctx context.Context, to *auditedStore) error
}

// outputs maps each kind's key to the function that reads its settings, given the sink's `systems`.
var outputs = map[string]func(*conf.Map, systemList) output{
	"elasticsearch": readElasticOutput,
	"hbase":         readHBaseOutput,
	"kafka":         readKafkaOutput,
	"sqlite":        readSQLiteOutput,
}

func readSink(m *conf.Map, taken stageNames, sources []*Source) *Sink {
	s := &Sink{name: taken.read(m), tasks: m.Get("tasks").Int(1, 1, maxTasks), hosts: readHosts(m)}
	systems := readSystems(m.Get("systems"))
	if kind, settings := m.OneOf(slices.Sorted(maps.Keys(outputs))...); kind != "" {
		s.kind, s.output = kind, outputs[kind](settings.Map(), systems)
	}
	if out, ok := s.output.(tableOutput); ok {
		out.retention().sink = s
	}
	if !m.Has("from") {
		m.Get("from")
		s.from = sources
	} else {
		for _, v := range m.Need("from").List() {
			source, err := find("source", sources, v.String(""))
			v.Check(err)
			if err == nil && !slices.Contains(s.from, source) {
				s.from = append(s.from, source)
			}
		}
	}
	m.Close()
	return s
}

// Name returns the sink's name, which is also that of its bolt.
func (s *Sink) Name() string { return s.name }

// Kind returns the key that holds the sink's settings: "elasticsearch", "hbase", "kafka" or "sqlite".
func (s *Sink) Kind() string { return s.kind }

// From returns the sources whose records the sink should get.
func (s *Sink) From() []*Source { return slices.Clone(s.from) }

// Write adds the bolt that stores each record, and acks it once the store has confirmed it.
// An outage makes records wait. A record that can never be stored becomes a dead letter.
func (s *Sink) Write(t *topology.Topology, in topology.Input[Record]) { s.output.addBolt(t, s, in) }

// placement returns the options of a bolt that writes to a server: its tasks, on each host that has the sink's labels
// or else anywhere.
func (s *Sink) placement() []topology.Option {
	options := []topology.Option{topology.Tasks(s.tasks), tasksKey("sink", s.name)}
	if s.hosts != nil {
		options = append(options, topology.OnEachHost(s.hosts))
	}
	return options
}

// Check expands the sink's variables and tries to reach its store. It writes nothing.
func (s *Sink) Check(ctx context.Context) error { return s.output.check(ctx) }

// Open returns a reader of what the sink has stored. It can be used while the sink is being written.
func (s *Sink) Open(ctx context.Context) (*Reader, error) {
	a, err := s.output.open(ctx)
	if err != nil {
		return nil, err
	}
	return &Reader{a, s}, nil
}
