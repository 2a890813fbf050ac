package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/topology"
)

// Source is one entry of the configuration's `sources`: where records come from, and how to parse them.
type Source struct {
	name     string
	tasks    int
	hosts    map[string]string
	input    input
	parsing  parsing
	cleaning cleaning
	config   *Config
	ordered  bool // some sink needs the records of a key in their order
	// onStart, unless nil, is called when the pipeline runs, as opposed to being built and checked.
	onStart func(*slog.Logger)
}

// An input is one kind of source. Its spout emits records that have an ID, an Origin, Raw, their whole text as Message,
// and as Time the reference time: one that is the same on every replay, or zero. A record that has been through a Kafka
// sink also has the System and the Key that it had there.
type input interface {
	addSpout(t *topology.Topology, s *Source, once bool, opts []topology.Option) topology.Stream[Record]
	check(ctx context.Context) error
}

// inputs maps each kind's key to the function that reads its settings.
var inputs = map[string]func(*conf.Map) input{
	"files": readFilesInput,
	"flume": readFlumeInput,
	"http":  readHTTPInput,
	"kafka": readKafkaInput,
}

func readSource(m *conf.Map, taken stageNames) *Source {
	s := &Source{name: taken.read(m), tasks: m.Get("tasks").Int(1, 1, maxTasks), hosts: readHosts(m)}
	if kind, settings := m.OneOf(slices.Sorted(maps.Keys(inputs))...); kind != "" {
		s.input = inputs[kind](settings.Map())
	}
	s.parsing = readParsing(m)
	_, s.parsing.ownOrigin = s.input.(*filesInput)
	s.frameRecords()
	s.checkZone(m)
	s.cleaning.read(m, &s.parsing)
	m.Close()
	return s
}

// Name returns the source's name, which is also that of its spout.
func (s *Source) Name() string { return s.name }

// Read adds the spout that reads the source for as long as the topology runs. Its records are not parsed yet: they
// have an id, an origin, their original bytes, their whole text as the message, and the source's time. The options are the
// spout's, such as [Source.Watermarks].
func (s *Source) Read(t *topology.Topology, opts ...topology.Option) topology.Stream[Record] {
	return s.input.addSpout(t, s, false, opts)
}

// ReadOnce is like Read, but the spout ends at the source's present end.
func (s *Source) ReadOnce(t *topology.Topology, opts ...topology.Option) topology.Stream[Record] {
	return s.input.addSpout(t, s, true, opts)
}

// ReadNothing is like Read, but the spout ends at once and touches no position. It is for a run that only replays dead
// letters, which find their way by the names of the components. In a topology with state, checkpoints keep the source's
// positions as they were; with [Source.Watermarks] its end fires all timers of event time, as that of ReadOnce does.
func (s *Source) ReadNothing(t *topology.Topology, opts ...topology.Option) topology.Stream[Record] {
	return topology.AddSpout(t, s.name, func(context.Context, topology.Task) (noRecords, error) {
		return noRecords{}, nil
	}, opts...)
}

// noRecords is a spout that ends at once, and can stand in for any other in a checkpoint.
type noRecords struct{}

func (noRecords) Next(context.Context) (r Record, at topology.Position, _ error) {
	return r, at, io.EOF
}

func (noRecords) Ack(topology.Position) {}

func (noRecords) Resume(context.Context, map[string]int64) (none map[string]int64, _ error) {
	return none, nil
}

// Parse adds the bolt NAME.parse, which parses each record's message by the source's format and sets its system, key,
// time and fields. A record that is not of the format becomes a dead letter.
//
// Give the result to [Source.Clean]. A topology that passes over a source's rules does not start.
func (s *Source) Parse(t *topology.Topology, in topology.Input[Record]) topology.Stream[Record] {
	newBolt := func(_ context.Context, task topology.Task) (topology.Bolt[Record, topology.Stream[Record]], error) {
		if s.onStart != nil {
			s.onStart(task.Logger())
		}
		p, err := conf.Resolve(s.parsing.newParser)
		b := &parseBolt{parser: p, log: task.Logger(), open: s.opener(task.Logger()), events: s.eventsToSettle()}
		if len(s.cleaning.rules) == 0 {
			b.census = newCensus(task)
		}
		return b, cmp.Or(err, s.checkCleaned(t))
	}
	return topology.AddBolt(t, s.name+".parse", in, newBolt, s.boltPlacement()...)
}

// placement returns the options of each of the source's components. It puts tasks on each host that has the source's
// labels, or else anywhere. Until a record is masked, its dead letter stays on that host.
func (s *Source) placement(tasks int) []topology.Option {
	options := []topology.Option{topology.Tasks(tasks), tasksKey("source", s.name)}
	if s.hosts != nil {
		options = append(options, topology.OnEachHost(s.hosts))
	}
	if s.cleaning.masks {
		options = append(options, topology.LocalDeadLetters())
	}
	return options
}

// tasksKey tells the diagnosis that an operator can set nothing of a component but its tasks, in the entry of the given
// source or sink.
func tasksKey(kind, name string) topology.Option {
	return topology.Configured(map[string]string{"Tasks": fmt.Sprintf("`tasks` of the %s %s in the YAML file", kind, name)})
}

// singlePlacement is placement for a spout that has one task on each host, whatever the source's tasks.
func (s *Source) singlePlacement() []topology.Option {
	return append(s.placement(1), topology.Configured(nil))
}

// boltPlacement is placement for the stages after the spout. Those of a files source stay beside the files.
func (s *Source) boltPlacement() []topology.Option {
	if _, local := s.input.(*filesInput); local && s.hosts == nil {
		return append(s.placement(s.tasks), topology.OnHost(nil))
	}
	return s.placement(s.tasks)
}

// Check expands the source's variables and tries to reach its input. It reads no record.
func (s *Source) Check(ctx context.Context) error {
	_, err := conf.Resolve(s.newCleaner)
	return errors.Join(err, s.parsing.checkHostZone(), s.input.check(ctx))
}
