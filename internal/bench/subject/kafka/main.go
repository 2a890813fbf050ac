// Command kafka is Topo's side of the workloads that read Kafka, and the bare Poll loop that is their limit.
package main

import (
	"context"
	"flag"
	"log"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/bench/probe"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

var (
	report  = probe.New()
	job     = flag.String("job", "", "kafka, poll or logs")
	brokers = flag.String("brokers", "", "Kafka's address")
	topic   = flag.String("topic", "", "the topic to read")
	group   = flag.String("group", "", "a new consumer group")
	config  = flag.String("config", "", "the file of the job logs, with one source and one sink")
)

func main() {
	flag.Parse()
	switch *job {
	case "kafka":
		t := topology.New("bench")
		records := topology.AddSpout(t, "source",
			kafka.Spout(kafka.Config{Brokers: *brokers, Topics: []string{*topic}, Group: *group}))
		topology.AddBolt(t, "parse", records.Shuffle(),
			func(context.Context, topology.Task) (*parser, error) { return new(parser), nil })
		report.Connect()
		topology.Main(t)
	case "poll":
		report.Connect()
		log.Fatal(poll())
	case "logs":
		runLogs()
	default:
		log.Fatalf("there is no job %q", *job)
	}
}

type parser struct{ received, digest int64 }

func (p *parser) parse(record []byte) {
	p.digest += probe.RecordDigest(record)
	if p.received++; p.received%probe.Cycle == 0 {
		p.publish()
	}
}

func (p *parser) publish() {
	report.Digest.Store(p.digest)
	report.Received.Store(p.received)
}

func (p *parser) Execute(_ *topology.Context, m kafka.Record, _ topology.None) error {
	p.parse(m.Value)
	return nil
}

func (p *parser) Idle(*topology.Context, topology.None) error {
	p.publish()
	return nil
}

// poll reads and parses in one goroutine, and tracks and commits nothing.
func poll() error {
	consumer, err := rdkafka.NewConsumer(&rdkafka.ConfigMap{
		"bootstrap.servers": *brokers, "group.id": *group, "auto.offset.reset": "earliest",
		"enable.auto.commit": false, "enable.auto.offset.store": false, "fetch.queue.backoff.ms": 5,
	})
	if err == nil {
		err = consumer.Subscribe(*topic, nil)
	}
	for p := new(parser); err == nil; {
		switch event := consumer.Poll(100).(type) {
		case *rdkafka.Message:
			p.parse(event.Value)
		case rdkafka.Error:
			err = event
		case nil:
			p.publish()
		}
	}
	return err
}

// runLogs runs the stages that logtopology does. A record counts as received when its source has the ack.
func runLogs() {
	cfg, err := logs.Load(*config)
	if err != nil {
		log.Fatal(err)
	}
	settings, err := cfg.Settings()
	if err != nil {
		log.Fatal(err)
	}
	t, source, sink := topology.New("bench", settings...), cfg.Sources[0], cfg.Sinks[0]
	sink.Write(t, sink.Group(source.Clean(t, source.Parse(t, source.Group(source.Read(t))))))
	report.Refresh = func() {
		var acked, failed uint64
		for _, task := range t.Status() {
			if failed += task.GetFailed() + task.GetDeadLettered(); task.GetComponent() == source.Name() {
				acked += task.GetAcked()
			}
		}
		report.Received.Store(int64(acked))
		report.Failed.Store(int64(failed))
	}
	report.Connect()
	topology.Main(t)
}
