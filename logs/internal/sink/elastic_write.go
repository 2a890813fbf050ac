package sink

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/topology"
)

// Each request costs the server a sync, so a few large requests are cheaper than many small ones. The pending records
// are divided among the requests in flight and the batches that gather behind them.
const (
	elasticBatch  = 5000
	elasticWrites = 4
)

// Bolt implements [Output].
func (out *Elastic) Bolt(placement []topology.Option, _ map[string]string) (BoltFactory, []topology.Option) {
	batches := bolt.BatchConfig[search.Item]{
		MaxItems:    elasticBatch,
		MaxWrites:   elasticWrites,
		FlushAfter:  out.flush,
		Destination: func(it search.Item) string { return it.Queue },
		Size:        func(it search.Item) int { return len(it.Source) },
	}
	started := time.Now() // before any task of this process can have made an index
	return func(ctx context.Context, task topology.Task) (recordBolt, error) {
		var w *elasticWriter // BatchOf opens the writer before it takes a record
		document := func(r record.Record) (search.Item, error) { return w.Document(&r) }
		return bolt.BatchOf(document, batches, func(ctx context.Context, task topology.Task) (_ *elasticWriter, err error) {
			w, err = out.newWriter(ctx, task, started)
			return w, err
		})(ctx, task)
	}, placement
}

// newWriter connects one task to the server. No task of this process may have made an index before started.
func (out *Elastic) newWriter(ctx context.Context, task topology.Task, started time.Time) (*elasticWriter, error) {
	server, err := out.connect(task.Logger())
	if err != nil {
		return nil, err
	}
	owner := out.sink.indexOwner(deployedAs(task))
	server.Store.Owner = owner
	w := &elasticWriter{Writer: server.Store.NewWriter(task.Logger()), client: server, log: task.Logger(), stop: make(chan struct{})}
	w.documentMaker = documentMaker{systems: out.systems, origins: owner.attribution, indices: w.Writer}
	w.ctx, w.cancel = context.WithCancel(ctx)
	if task.Index() == 0 && task.CountOf(ReplaySpout) == 0 {
		w.upkeep.Go(func() { w.runUpkeep(w.ctx, task, started) })
	}
	return w, nil
}

// A documentMaker turns records into documents, on one goroutine.
type documentMaker struct {
	systems record.Systems
	origins *attribution
	indices *search.Writer
	encoder search.Encoder
	scratch []byte
}

// Document returns the record's document, or a permanent error.
func (m *documentMaker) Document(r *record.Record) (search.Item, error) {
	inputs := m.origins.inputsOf(r)
	if err := r.MakeStorable(m.systems); err != nil {
		return search.Item{}, err
	}
	it, err := m.indices.Item(r.System, r.Time)
	if err != nil {
		return it, topology.Permanent(err)
	}
	m.scratch = r.AppendJSON(m.scratch[:0])
	it.ID, it.Inputs = r.ID, inputs
	it.Source, err = m.encoder.Document(record.View(m.scratch), record.View(r.StoredRaw()), r.Time)
	if len(m.scratch) > record.MaxScratch {
		m.scratch = nil
	}
	return it, topology.Permanent(err)
}

// An elasticWriter makes and writes documents. In the sink's first task it also closes and deletes old indices, on a
// goroutine of its own.
type elasticWriter struct {
	*search.Writer
	documentMaker
	client io.Closer
	log    *slog.Logger
	stop   chan struct{}
	ctx    context.Context
	cancel context.CancelFunc
	upkeep sync.WaitGroup
}

// runUpkeep does a round of upkeep every few minutes. It runs even for a sink with no ages, since other sinks must
// learn that this sink would keep the indices that they share. Such a sink does not depend on a round, so a failure is
// only logged.
func (w *elasticWriter) runUpkeep(ctx context.Context, task topology.Task, started time.Time) {
	upkeep, ages := w.NewUpkeep(started), w.Ages() != retention.Ages{}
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

// Close gives a round of upkeep some time to finish. Otherwise a series of short runs would never close or delete
// anything.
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

// ReplaySpout is the name of the spout that replays a dead-letter topic. A topology that has it does no upkeep of
// indices.
const ReplaySpout = "dead-letters.replay"
