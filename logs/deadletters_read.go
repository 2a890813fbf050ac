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
		_, err = d.access.AddFile(cfg.Properties, kafka.ReadProperties) // it warns of every producer's key, to no purpose
	}
	return cfg, err
}

// CheckReplay reports why the topic could not be read. A replay would wait out such an outage.
func (d *DeadLetterTopic) CheckReplay(ctx context.Context) error {
	cfg, err := d.reader()
	if err != nil {
		return err
	}
	return kafka.Check(ctx, cfg)
}

// Replay adds a spout, and returns its name. The spout sends each letter that no earlier replay has to where it failed,
// and ends at the topic's present end. So a letter that fails again waits for the next replay.
//
// A record of the topic that is no dead letter is skipped with a warning.
//
// A replay may run beside the pipeline, and cannot tell which old indices that is still filling. So the sinks of a
// topology with this spout close and delete none.
func (d *DeadLetterTopic) Replay(t *topology.Topology) (name string) {
	topology.AddReplay(t, sink.ReplaySpout, func(ctx context.Context, task topology.Task) (*letterSpout, error) {
		cfg, err := d.reader()
		if err != nil {
			return nil, err
		}
		return newLetterSpout(ctx, task, cfg, true)
	})
	return sink.ReplaySpout
}

// Letters yields the letters that wait for a replay, or with all those that have had one too. They come partition by
// partition, and nothing is marked as replayed. An error ends the sequence.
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
			if wanted = wanted && yield(l, nil); !wanted {
				stop()
			}
		}
		if err := cmp.Or(<-ended, ctx.Err()); err != nil && wanted {
			yield(topology.DeadLetter{}, err)
		}
	}
}

// peek runs a topology that sends the letters to a channel, and acks none of them to Kafka.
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
	letters := topology.AddSpout(t, "read", func(ctx context.Context, task topology.Task) (*letterSpout, error) {
		return newLetterSpout(ctx, task, cfg, false)
	})
	topology.AddBolt(t, "list", letters.Global(), bolt.Sink(func(_ *topology.Context, l topology.DeadLetter) error {
		to <- l
		return nil
	}))
	return errors.Join(topology.Run(ctx, t), os.RemoveAll(dir))
}

// A letterSpout is a Kafka spout whose records are dead letters.
type letterSpout struct {
	records topology.Spout[kafka.Record, kafka.Receipt]
	log     *slog.Logger
	commits bool
}

func newLetterSpout(ctx context.Context, task topology.Task, cfg kafka.Config, commits bool) (*letterSpout, error) {
	records, err := kafka.Spout(cfg)(ctx, task)
	return &letterSpout{records, task.Logger(), commits}, err
}

func (s *letterSpout) Next(ctx context.Context) (l topology.DeadLetter, _ kafka.Receipt, _ error) {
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

func (s *letterSpout) Ack(r kafka.Receipt) {
	if s.commits {
		s.records.Ack(r)
	}
}

func (s *letterSpout) Close() error {
	if closer, ok := s.records.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
