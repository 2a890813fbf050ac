package logs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"os"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// reader returns the settings that read the topic to its present end. The group's offsets mark what has been replayed.
func (d *DeadLetterTopic) reader() (kafka.Config, error) {
	cfg, err := conf.Resolve(func(env *conf.Env) (kafka.Config, error) {
		topic := env.Expand(d.topic)
		cfg := kafka.Config{Topics: []string{topic}, Group: cmp.Or(env.Expand(d.group), topic+".replay"), StopAtEnd: true}
		cfg.Brokers, cfg.Properties = d.access.Expand(env)
		return cfg, cfg.Validate()
	})
	if err == nil {
		_, err = d.access.AddFile(cfg.Properties, kafka.ReadProperties) // it would warn about each property of a producer
	}
	return cfg, err
}

// CheckReplay returns an error if the topic cannot be read now. A replay would instead wait for the outage to end.
func (d *DeadLetterTopic) CheckReplay(ctx context.Context) error {
	cfg, err := d.reader()
	if err != nil {
		return err
	}
	return kafka.Check(ctx, cfg)
}

// Replay adds a spout, and returns its name. The spout sends each dead letter that has not been replayed to the
// component where it failed, and ends at the topic's present end. So a dead letter that fails again waits for the next
// replay. A record of the topic that is not a dead letter is skipped with a warning.
//
// A replay may run beside the pipeline, and cannot tell which old indices the pipeline is still filling. So in a
// topology with this spout the sinks close and delete no index.
func (d *DeadLetterTopic) Replay(t *topology.Topology) (name string) {
	topology.AddReplay(t, sink.ReplaySpout, func(ctx context.Context, task topology.Task) (*deadLetterSpout, error) {
		cfg, err := d.reader()
		if err != nil {
			return nil, err
		}
		return newDeadLetterSpout(ctx, task, cfg, true)
	})
	return sink.ReplaySpout
}

// Letters yields the dead letters that wait for a replay. With all, it also yields those that have been replayed. They
// come partition by partition, and none is marked as replayed. An error ends the sequence.
func (d *DeadLetterTopic) Letters(ctx context.Context, all bool, log *slog.Logger) iter.Seq2[topology.DeadLetter, error] {
	return func(yield func(topology.DeadLetter, error) bool) {
		reading, stop := context.WithCancel(ctx)
		defer stop()
		letters, ended := make(chan topology.DeadLetter), make(chan error, 1)
		go func() {
			defer close(letters)
			ended <- d.peek(reading, all, log, letters)
		}()
		wanted := true
		for l := range letters {
			wanted = wanted && yield(l, nil)
			if !wanted {
				stop()
			}
		}
		if err := cmp.Or(<-ended, ctx.Err()); err != nil && wanted {
			yield(topology.DeadLetter{}, err)
		}
	}
}

// peek runs a topology that sends the dead letters to a channel, and commits no offset.
func (d *DeadLetterTopic) peek(ctx context.Context, all bool, log *slog.Logger, to chan<- topology.DeadLetter) error {
	cfg, err := d.reader()
	if err != nil {
		return err
	}
	if all {
		cfg.Group += ".all" // a group that never moves
	}
	dir, err := os.MkdirTemp("", "topo-letters-")
	if err != nil {
		return err
	}
	t := topology.New("dead-letters", topology.DataDir(dir), topology.Logger(log))
	letters := topology.AddSpout(t, "read", func(ctx context.Context, task topology.Task) (*deadLetterSpout, error) {
		return newDeadLetterSpout(ctx, task, cfg, false)
	})
	topology.AddBolt(t, "list", letters.Global(), bolt.Sink(func(_ *topology.Context, l topology.DeadLetter) error {
		to <- l
		return nil
	}))
	return errors.Join(topology.Run(ctx, t), os.RemoveAll(dir))
}

// A deadLetterSpout is a Kafka spout whose records are dead letters.
type deadLetterSpout struct {
	records topology.Spout[kafka.Record, kafka.Receipt]
	log     *slog.Logger
	commits bool
}

func newDeadLetterSpout(ctx context.Context, task topology.Task, cfg kafka.Config, commits bool) (*deadLetterSpout, error) {
	records, err := kafka.Spout(cfg)(ctx, task)
	return &deadLetterSpout{records, task.Logger(), commits}, err
}

func (s *deadLetterSpout) Next(ctx context.Context) (l topology.DeadLetter, _ kafka.Receipt, _ error) {
	for {
		m, receipt, err := s.records.Next(ctx)
		if err != nil {
			return l, receipt, err
		}
		if err = l.UnmarshalJSON(m.Value); err == nil {
			return l, receipt, nil
		}
		s.log.Warn("skipping a record that is not a dead letter",
			"topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "error", err)
		s.Ack(receipt) // the Kafka spout takes acks on any goroutine
	}
}

func (s *deadLetterSpout) Ack(r kafka.Receipt) {
	if s.commits {
		s.records.Ack(r)
	}
}

func (s *deadLetterSpout) Close() error { return s.records.(io.Closer).Close() }
