package logs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/topology"
)

// Each request costs the server a sync, so a few large ones are cheaper than many small ones. What is pending is divided
// among the requests in flight and the batches that gather behind them.
const (
	elasticBatch  = 5000
	elasticWrites = 4
)

func (out *elasticOutput) addBolt(t *topology.Topology, sink *Sink, in topology.Input[Record]) {
	started := time.Now() // before any task of this process can have made an index
	topology.AddBolt(t, sink.name, in, func(ctx context.Context, task topology.Task) (recordSink, error) {
		return out.newBolt(ctx, task, sink, started)
	}, sink.placement()...)
}

type recordSink = topology.Bolt[Record, topology.None]

func (out *elasticOutput) newBolt(ctx context.Context, task topology.Task, sink *Sink, started time.Time) (recordSink, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	owner := sink.indexOwner(deployedAs(task))
	s.spec.Owner = owner
	maker := &documentMaker{systems: out.systems, origins: owner.attribution}
	batches := bolt.BatchConfig[search.Item]{
		MaxItems:    elasticBatch,
		MaxWrites:   elasticWrites,
		FlushAfter:  out.flush,
		Destination: func(it search.Item) string { return it.Queue },
		Size:        func(it search.Item) int { return len(it.Source) },
	}
	return bolt.BatchOf(maker.document, batches, func(ctx context.Context, task topology.Task) (*elasticWriter, error) {
		client, err := elastic.Open(s.Config, task.Logger())
		if err != nil {
			return nil, err
		}
		maker.indices = s.spec.On(client).NewWriter(task.Logger())
		w := &elasticWriter{Writer: maker.indices, client: client, log: task.Logger(), stop: make(chan struct{})}
		w.ctx, w.cancel = context.WithCancel(ctx)
		if task.Index() == 0 && task.CountOf(replaySpout) == 0 {
			w.upkeep.Go(func() { w.keepUp(w.ctx, task, started, out.ages()) })
		}
		return w, nil
	})(ctx, task)
}

// A documentMaker turns records into documents, on one goroutine.
type documentMaker struct {
	systems systemList
	origins *attribution
	indices *search.Writer
	encoder search.Encoder
	scratch []byte
}

// document returns the record's document, or a permanent error.
func (m *documentMaker) document(r Record) (search.Item, error) {
	inputs := m.origins.inputsOf(&r)
	if err := r.makeStorable(m.systems); err != nil {
		return search.Item{}, err
	}
	it, err := m.indices.Item(r.System, r.Time)
	if err != nil {
		return it, topology.Permanent(err)
	}
	m.scratch = r.appendJSON(m.scratch[:0])
	it.ID, it.Inputs = r.ID, inputs
	it.Source, err = m.encoder.Document(view(m.scratch), view(r.storedRaw()), r.Time)
	if len(m.scratch) > maxScratch {
		m.scratch = nil
	}
	return it, topology.Permanent(err)
}

// An elasticWriter is a writer that may also look after the indices, on a goroutine of its own.
type elasticWriter struct {
	*search.Writer
	client *elastic.Client
	log    *slog.Logger
	stop   chan struct{}
	ctx    context.Context
	cancel context.CancelFunc
	upkeep sync.WaitGroup
}

// keepUp runs for a sink with no ages too, since other sinks must learn that it would keep what they share. Nothing of
// its own then waits for a round, so a failure is not a problem of the task.
func (w *elasticWriter) keepUp(ctx context.Context, task topology.Task, started time.Time, ages bool) {
	upkeep := w.NewUpkeep(started)
	for {
		pause := 5 * time.Minute
		err := upkeep.Round(ctx)
		if ages {
			task.SetProblem("old indices", err)
			task.SetProblem("kept indices", upkeep.Held)
		} else if err != nil && ctx.Err() == nil {
			task.Logger().Info("the upkeep of indices failed, and will be tried again", "error", err)
		}
		if ages && err != nil {
			pause = 10 * time.Second
		}
		select {
		case <-w.stop:
			return
		case <-time.After(pause):
		}
	}
}

// Close gives a round of upkeep some time to finish, or runs that are all short would never close or delete anything.
func (w *elasticWriter) Close() error {
	defer w.cancel()
	defer time.AfterFunc(20*time.Second, w.cancel).Stop()
	close(w.stop)
	w.upkeep.Wait()
	if err := w.Tidy(w.ctx); err != nil {
		w.log.Info("an empty index may be left", "error", err)
	}
	return w.client.Close()
}
