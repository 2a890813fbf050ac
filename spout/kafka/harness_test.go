package kafka_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

const patience = 2 * time.Minute

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// eventually waits for check to return nil.
var eventually = poll.Limit(patience).UntilNil

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// A fixture is a topic and a group of one test's own, and a folder for its runs.
type fixture struct {
	t       testing.TB
	brokers string
	topic   string
	group   string
	dir     string
	admin   *rdkafka.AdminClient
}

// newFixture does not create the topic if partitions is 0.
func newFixture(t testing.TB, brokers string, partitions int) *fixture {
	name := testserver.UniqueName(t)
	f := &fixture{t: t, brokers: brokers, topic: name, group: name, dir: t.TempDir()}
	f.admin = must(rdkafka.NewAdminClient(&rdkafka.ConfigMap{"bootstrap.servers": brokers, "log_level": 0}))
	t.Cleanup(f.admin.Close)
	if partitions > 0 {
		f.create(partitions)
	}
	return f
}

func (f *fixture) config() kafka.Config {
	cfg := kafka.Config{Brokers: f.brokers, Topics: []string{f.topic}, Group: f.group, Properties: map[string]string{}}
	if f.polls() {
		cfg.Properties["socket.nagle.disable"] = "true" // which franz-go's fetcher does not translate
	}
	return cfg
}

// onBothFetchers runs a test once for each fetcher, which [fixture.config] then chooses.
func onBothFetchers(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	t.Run("franz-go", test)
	t.Run("librdkafka", test)
}

func (f *fixture) polls() bool { return strings.Contains(f.t.Name(), "/librdkafka") }

func (f *fixture) create(partitions int) {
	f.t.Helper()
	spec := []rdkafka.TopicSpecification{{
		Topic: f.topic, NumPartitions: partitions, ReplicationFactor: 1,
		Config: map[string]string{"max.message.bytes": "8388608"},
	}}
	if r := must(f.admin.CreateTopics(f.t.Context(), spec))[0]; r.Error.Code() != rdkafka.ErrNoError {
		f.t.Fatal(r.Error)
	}
	f.awaitPartitions(partitions)
}

func (f *fixture) awaitPartitions(n int) {
	f.t.Helper()
	eventually(f.t, func() error {
		reply, err := f.admin.DescribeTopics(f.t.Context(), rdkafka.NewTopicCollectionOfTopicNames([]string{f.topic}))
		if err == nil && len(reply.TopicDescriptions[0].Partitions) != n {
			err = fmt.Errorf("the topic does not have %d partitions: %+v", n, reply)
		}
		return err
	})
}

// producer is franz-go's, so that the records do not come from the library under test.
func (f *fixture) producer(opts ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(f.brokers), kgo.DefaultProduceTopic(f.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(8 << 20), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.AlwaysRetryEOF(),
	}, opts...)...))
	f.t.Cleanup(client.Close)
	return client
}

func (f *fixture) send(client *kgo.Client, records ...*kgo.Record) {
	f.t.Helper()
	if err := client.ProduceSync(f.t.Context(), records...).FirstErr(); err != nil {
		f.t.Fatal(err)
	}
}

// produce deals values out over the first partitions, and returns them.
func (f *fixture) produce(partitions int, values ...string) []string {
	f.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, v := range values {
		records[i] = &kgo.Record{Partition: int32(i % partitions), Value: []byte(v)}
	}
	f.send(f.producer(), records...)
	return values
}

func numbered(prefix string, n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprint(prefix, i)
	}
	return values
}

// checkOffsets compares the group's offsets in the first partitions with want.
func (f *fixture) checkOffsets(want ...int64) error {
	request := rdkafka.ConsumerGroupTopicPartitions{Group: f.group}
	for i := range want {
		request.Partitions = append(request.Partitions, rdkafka.TopicPartition{Topic: &f.topic, Partition: int32(i)})
	}
	reply, err := f.admin.ListConsumerGroupOffsets(f.t.Context(), []rdkafka.ConsumerGroupTopicPartitions{request})
	if err != nil {
		return err
	}
	got := make([]int64, len(want))
	for _, tp := range reply.ConsumerGroupsTopicPartitions[0].Partitions {
		got[tp.Partition] = int64(tp.Offset)
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the group's offsets are %v, want %v", got, want)
	}
	return nil
}

func (f *fixture) awaitOffsets(want ...int64) {
	f.t.Helper()
	eventually(f.t, func() error { return f.checkOffsets(want...) })
}

// A run is a topology of the spout and a sink that notes what it gets.
type run struct {
	t        testing.TB
	topology *topology.Topology
	cancel   context.CancelFunc
	ended    chan struct{}
	err      error

	mu   sync.Mutex
	log  bytes.Buffer
	got  []kafka.Record
	held map[int32][]topology.Held // by partition
}

// A setup is what differs between runs. Its zero value acks every record.
type setup struct {
	dir     string                   // by default, the fixture's
	store   string                   // the checkpoint store; by default, dir
	drain   time.Duration            // the time-out; by default, long
	hold    func(kafka.Record) bool  // keeps a record unacked until release
	outcome func(kafka.Record) error // of the sink
	options []topology.Option        // of the spout
}

func tasks(n int) setup { return setup{options: []topology.Option{topology.Tasks(n)}} }

func (f *fixture) start(cfg kafka.Config, s setup) *run {
	r := &run{t: f.t, ended: make(chan struct{}), held: map[int32][]topology.Held{}}
	r.topology = topology.New("test", topology.Checkpoints(cmp.Or(s.store, s.dir, f.dir)),
		topology.DataDir(cmp.Or(s.dir, f.dir)), topology.DrainTimeout(cmp.Or(s.drain, patience)),
		topology.Logger(slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	records := topology.AddSpout(r.topology, "kafka", kafka.Spout(cfg), s.options...)
	topology.AddBolt(r.topology, "sink", records.Shuffle(), bolt.Sink(func(c *topology.Context, m kafka.Record) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.got = append(r.got, m)
		if s.hold != nil && s.hold(m) {
			r.held[m.Partition] = append(r.held[m.Partition], c.Hold())
		}
		if s.outcome != nil {
			return s.outcome(m)
		}
		return nil
	}))
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.ended)
		r.err = topology.Run(ctx, r.topology)
	}()
	f.t.Cleanup(func() {
		r.cancel()
		r.release()
		<-r.ended
		if f.t.Failed() {
			f.t.Logf("the run's log:\n%s", r.logged())
		}
	})
	return r
}

// once runs with StopAtEnd, to the end.
func (f *fixture) once(cfg kafka.Config, s setup) *run {
	f.t.Helper()
	cfg.StopAtEnd = true
	r := f.start(cfg, s)
	if err := r.wait(); err != nil {
		f.t.Fatal(err)
	}
	return r
}

func (r *run) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *run) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *run) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, func() error {
		if !strings.Contains(r.logged(), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

func (r *run) wait() error {
	r.t.Helper()
	select {
	case <-r.ended:
	case <-time.After(patience):
		r.t.Fatalf("the run has not ended: %v", r.topology.Status())
	}
	return r.err
}

func (r *run) drain() {
	r.t.Helper()
	r.cancel()
	if err := r.wait(); err != nil {
		r.t.Fatal(err)
	}
}

// release acks the records that are held now.
func (r *run) release() {
	r.mu.Lock()
	held := slices.Concat(slices.Collect(maps.Values(r.held))...)
	clear(r.held)
	r.mu.Unlock()
	for _, h := range held {
		h.Done(nil)
	}
}

func (r *run) messages() []kafka.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

// values returns every delivery, sorted.
func (r *run) values() []string {
	var values []string
	for _, m := range r.messages() {
		values = append(values, string(m.Value))
	}
	slices.Sort(values)
	return values
}

// await waits until each value has been delivered, once or more.
func (r *run) await(want ...string) {
	r.t.Helper()
	eventually(r.t, func() error {
		got := r.values()
		for _, v := range want {
			if _, ok := slices.BinarySearch(got, v); !ok {
				return fmt.Errorf("%q is not among %d deliveries; status: %v", v, len(got), r.topology.Status())
			}
		}
		return nil
	})
}

// wantExactly fails unless these values, and no others, were delivered once each.
func (r *run) wantExactly(want ...string) {
	r.t.Helper()
	if got := r.values(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("got %d records, want %d\n got: %.400s\nwant: %.400s",
			len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

// awaitGauge waits until the spout's tasks have set a gauge, to this sum.
func (r *run) awaitGauge(name string, want float64) {
	r.t.Helper()
	eventually(r.t, func() error {
		sum, set := 0.0, false
		for _, task := range r.topology.Status() {
			if v, ok := task.GetGauges()[name]; ok {
				sum, set = sum+v, true
			}
		}
		if !set || sum != want {
			return fmt.Errorf("%s is %v (set: %v), want %v", name, sum, set, want)
		}
		return nil
	})
}

// awaitLost waits until the spout's tasks have counted so many records as lost.
func (r *run) awaitLost(want uint64) {
	r.t.Helper()
	eventually(r.t, func() error {
		var sum uint64
		for _, task := range r.topology.Status() {
			sum += task.GetCounters()["lost_records"]
		}
		if sum != want {
			return fmt.Errorf("%d records are lost, want %d", sum, want)
		}
		return nil
	})
}

// awaitProblem waits until a problem with this subject contains text or, if text is empty, until there is none.
func (r *run) awaitProblem(subject, text string) {
	r.t.Helper()
	eventually(r.t, func() error {
		var got string
		for _, task := range r.topology.Status() {
			for _, p := range task.GetProblems() {
				if p.GetSubject() == subject {
					got += p.GetError()
				}
			}
		}
		if (got == "") != (text == "") || !strings.Contains(got, text) {
			return fmt.Errorf("the problem %q is %q, want %q", subject, got, text)
		}
		return nil
	})
}
