// Command kafka is Topo's side of the workloads that read Kafka. But for the number of tasks, every setting that a user
// could tune is left at its default.
package main

import (
	"context"
	"flag"
	"log"

	kafkasink "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/internal/test/bench/pipeline"
	"github.com/topo/topo/internal/test/bench/probe"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

var (
	report      = probe.New()
	job         = flag.String("job", "", "kafka, relay or logs")
	parallelism = flag.Int("parallelism", 1, "the tasks of each component; the job logs has them in its file")
	brokers     = flag.String("brokers", "", "Kafka's address")
	topic       = flag.String("topic", "", "the topic to read")
	group       = flag.String("group", "", "the consumer group")
	output      = flag.String("output", "", "the topic that the job relay writes")
	config      = flag.String("config", "", "the file of the job logs, with one source and one sink")
)

func main() {
	flag.Parse()
	t, tasks := topology.New("bench"), topology.Tasks(*parallelism)
	source := kafka.Spout(kafka.Config{Brokers: *brokers, Topics: []string{*topic}, Group: *group})
	switch *job {
	case "kafka":
		topology.AddBolt(t, "parse", topology.AddSpout(t, "source", source, tasks).Shuffle(), newParser, tasks)
	case "relay":
		topology.AddBolt(t, "write", topology.AddSpout(t, "source", source, tasks).Shuffle(), newRelay, tasks)
	case "logs":
		t = logPipeline()
	default:
		log.Fatalf("there is no job %q", *job)
	}
	report.Connect()
	topology.Main(t)
}

type parser struct {
	event probe.Event
	tally probe.Tally
}

func newParser(context.Context, topology.Task) (*parser, error) { return new(parser), nil }

func (p *parser) Execute(_ *topology.Context, r kafka.Record, _ topology.None) error {
	if err := p.event.Parse(r.Value); err != nil {
		return topology.Permanent(err)
	}
	p.tally.Count(report, p.event.Digest())
	return nil
}

func (p *parser) Idle(*topology.Context, topology.None) error {
	p.tally.Publish(report)
	return nil
}

// newRelay counts nothing, since the driver watches the output topic.
func newRelay(ctx context.Context, task topology.Task) (topology.Bolt[kafka.Record, topology.None], error) {
	var relay probe.Relay
	return kafkasink.Bolt(kafkasink.Config{Brokers: *brokers, Topic: *output}, func(r kafka.Record) (kafkasink.Record, error) {
		key, value, err := relay.Convert(r.Value)
		return kafkasink.Record{Key: key, Value: value}, topology.Permanent(err)
	})(ctx, task)
}

// logPipeline counts a record as received when its source has the ack.
func logPipeline() *topology.Topology {
	t, source, err := pipeline.Load(*config, (*logs.Source).Read)
	if err != nil {
		log.Fatal(err)
	}
	report.Refresh = func() {
		var acked, failed uint64
		for _, task := range t.Status() {
			failed += task.GetFailed() + task.GetDeadLettered()
			if task.GetComponent() == source.Name() {
				acked += task.GetAcked()
			}
		}
		report.Received.Store(int64(acked))
		report.Failed.Store(int64(failed))
	}
	return t
}
