package logs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/topology"
)

// elasticOutput is a sink's `elasticsearch`.
type elasticOutput struct {
	urls                               []conf.Text
	username, password, apiKey, caFile conf.Text
	gzip                               bool
	flush, timeout                     time.Duration

	index, alias conf.Text
	spec         search.Spec // but for its Naming, which may have variables
	systems      systemList
}

func readElasticOutput(m *conf.Map, systems systemList) output {
	out := &elasticOutput{
		urls:     m.Need("url").Texts(),
		username: m.Get("username").Text(""),
		password: m.Get("password").Text(""),
		apiKey:   m.Get("api_key").Text(""),
		caFile:   m.Get("ca_file").Text(""),
		gzip:     m.Get("gzip").Bool(false),
		flush:    m.Get("flush").Duration(time.Second, time.Millisecond),
		timeout:  m.Get("timeout").Duration(0, time.Second),
		index:    m.Get("index").Text("log-{system}"),
		alias:    m.Get("alias").Text(""),
		systems:  systems.orOwn(m),
		spec: search.Spec{
			Roll:        search.Roll(m.Get("roll").Choice("quarter", "quarter", "month", "day", "all")),
			Zone:        conf.Convert(m.Get("zone"), time.UTC, logtime.Zone),
			CloseAfter:  m.Get("close_after").Duration(0, time.Second),
			DeleteAfter: m.Get("delete_after").Duration(0, time.Second),
			MaxSystems:  m.Get("max_systems").Int(256, 1, 100_000),
			Catchall:    otherSystem,
			Settings:    m.Get("settings").Object(),
			Mappings:    m.Get("mappings").Object(),
		},
	}
	m.Get("mappings").Check(search.CheckMappings(out.spec.Mappings))
	switch spec := &out.spec; {
	case spec.Roll == search.All && out.ages():
		m.Get("roll").Failf("with all, no index ever ages: roll by quarter, month or day, or leave out " +
			"close_after and delete_after")
	case spec.DeleteAfter > 0 && spec.DeleteAfter <= spec.CloseAfter:
		m.Get("delete_after").Failf("must be longer than close_after, or indices are deleted before they are closed")
	}
	m.Close()
	conf.Validate(m, out.naming) // apart, since a password's variable puts off the check of what stands with it
	conf.Validate(m, out.connection)
	return out
}

func (out *elasticOutput) ages() bool { return out.spec.CloseAfter > 0 || out.spec.DeleteAfter > 0 }

// checkSharedIndices refuses a sink that has the indices of another and ages them differently. An index is marked with
// its pattern, not with a sink, so the shorter ages would close and delete the records of both.
func checkSharedIndices(sink *Sink, others []*Sink) error {
	a, ok := sink.output.(*elasticOutput)
	if !ok {
		return nil
	}
	isOwnNode := func(url conf.Text) bool {
		return slices.ContainsFunc(a.urls, func(own conf.Text) bool {
			return strings.TrimRight(own.String(), "/") == strings.TrimRight(url.String(), "/")
		})
	}
	for _, other := range others {
		b, ok := other.output.(*elasticOutput)
		if ok && a.index.String() == b.index.String() && slices.ContainsFunc(b.urls, isOwnNode) &&
			(a.spec.CloseAfter != b.spec.CloseAfter || a.spec.DeleteAfter != b.spec.DeleteAfter) {
			return fmt.Errorf("the sinks %q and %q both have the index %q, so one would close or delete the other's "+
				"indices: give each an index of its own, or both the same close_after and delete_after",
				other.name, sink.name, a.index.String())
		}
	}
	return nil
}

func (out *elasticOutput) naming(env *conf.Env) (search.Naming, error) {
	naming, err := search.ParseNaming(env.Expand(out.index), env.Expand(out.alias))
	if err != nil {
		return naming, out.index.Errorf("%v", err)
	}
	return naming, nil
}

func (out *elasticOutput) connection(env *conf.Env) (elastic.Config, error) {
	cfg := elastic.Config{
		URLs:       env.ExpandAll(out.urls),
		Username:   env.Expand(out.username),
		Password:   env.Expand(out.password),
		APIKey:     env.Expand(out.apiKey),
		CAFile:     env.Expand(out.caFile),
		Gzip:       out.gzip,
		FlushAfter: out.flush,
		Timeout:    out.timeout,
	}
	return cfg, cfg.Validate()
}

// elasticSettings is an elasticOutput with its variables expanded.
type elasticSettings struct {
	elastic.Config
	spec search.Spec
}

func (out *elasticOutput) settings(env *conf.Env) (s elasticSettings, err error) {
	var badName error
	s.spec = out.spec
	s.spec.Naming, badName = out.naming(env)
	s.Config, err = out.connection(env)
	return s, cmp.Or(badName, err)
}

// Each request costs the server a sync, so a few large ones are cheaper than many small ones. What is pending is divided
// among the requests in flight and the batches that gather behind them.
const (
	elasticBatch  = 5000
	elasticWrites = 4
)

func (out *elasticOutput) addBolt(t *topology.Topology, sink *Sink, in topology.Input[Record]) {
	started := time.Now() // before any task of this process can have made an index
	topology.AddBolt(t, sink.name, in, func(ctx context.Context, task topology.Task) (recordSink, error) {
		return out.newBolt(ctx, task, started)
	}, sink.placement()...)
}

type recordSink = topology.Bolt[Record, topology.None]

func (out *elasticOutput) newBolt(ctx context.Context, task topology.Task, started time.Time) (recordSink, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	indices := s.spec.NewWriter()
	s.Prepare = indices.Prepare

	convert := (&documentMaker{systems: out.systems, indices: indices}).document
	batches := bolt.BatchConfig[elastic.Document]{
		MaxItems:    elasticBatch,
		MaxWrites:   elasticWrites,
		FlushAfter:  out.flush,
		Destination: func(d elastic.Document) string { return d.Index },
		Size:        func(d elastic.Document) int { return len(d.Source) },
	}
	return bolt.BatchOf(convert, batches, func(ctx context.Context, task topology.Task) (*elasticWriter, error) {
		client, err := elastic.Open(s.Config, task.Logger())
		if err != nil {
			return nil, err
		}
		w := &elasticWriter{Client: client, stop: make(chan struct{})}
		ctx, w.cancel = context.WithCancel(ctx)
		if out.ages() && task.Index() == 0 && task.CountOf(replaySpout) == 0 {
			w.upkeep.Go(func() { w.keepUp(ctx, task, s.spec.On(client), started) })
		}
		return w, nil
	})(ctx, task)
}

// A documentMaker turns records into documents, on one goroutine.
type documentMaker struct {
	systems systemList
	indices *search.Writer
	encoder search.Encoder
	scratch []byte
}

// document returns the record's document, or a permanent error.
func (m *documentMaker) document(r Record) (elastic.Document, error) {
	if err := r.makeStorable(m.systems); err != nil {
		return elastic.Document{}, err
	}
	index, err := m.indices.Index(r.System, r.Time)
	if err != nil {
		return elastic.Document{}, topology.Permanent(err)
	}
	m.scratch = r.appendJSON(m.scratch[:0])
	source, err := m.encoder.Document(view(m.scratch), view(r.storedRaw()), r.Time)
	if len(m.scratch) > maxScratch {
		m.scratch = nil
	}
	return elastic.Document{Index: index, ID: r.ID, Source: source}, topology.Permanent(err)
}

// An elasticWriter is a client that may also close and delete old indices, on a goroutine of its own.
type elasticWriter struct {
	*elastic.Client
	stop   chan struct{}
	cancel context.CancelFunc
	upkeep sync.WaitGroup
}

func (w *elasticWriter) keepUp(ctx context.Context, task topology.Task, store *search.Store, started time.Time) {
	for {
		pause := 5 * time.Minute
		err := store.Upkeep(ctx, started, task.Logger())
		if task.SetProblem("old indices", err); err != nil {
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
	return w.Client.Close()
}

func (out *elasticOutput) check(ctx context.Context) error {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return err
	}
	if err := elastic.Check(ctx, s.Config); err != nil {
		return err
	}
	return out.withStore(func(store *search.Store) error { return store.Check(ctx) })
}

func (out *elasticOutput) open(context.Context) (archive, error) { return out.connect() }

func (out *elasticOutput) connect() (*elasticArchive, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	client, err := elastic.Open(s.Config, nil)
	if err != nil {
		return nil, err
	}
	return &elasticArchive{s.spec.On(client), client}, nil
}

func (out *elasticOutput) withStore(use func(*search.Store) error) error {
	a, err := out.connect()
	if err != nil {
		return err
	}
	defer a.Close()
	return use(a.store)
}
