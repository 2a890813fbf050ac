package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

var timesSeen = topology.NewState[string, int]("seen")

// A countingRun is a run whose sink counts each value in keyed state.
type countingRun struct {
	*run
	counts sync.Map // the count that each value last reached
}

func (f *fixture) count(cfg kafka.Config, s setup) *countingRun {
	r := &countingRun{run: &run{t: f.t, ended: make(chan struct{})}}
	r.topology = topology.New("test", topology.DataDir(f.dir), topology.DrainTimeout(patience),
		topology.CheckpointEvery(50*time.Millisecond),
		topology.Logger(slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	records := topology.AddSpout(r.topology, "kafka", kafka.Spout(cfg), s.options...)
	byValue := topology.Fields(records, func(m kafka.Record) string { return string(m.Value) })
	topology.AddBolt(r.topology, "count", byValue, bolt.Sink(func(c *topology.Context, m kafka.Record) error {
		n := timesSeen.Update(c, string(m.Value))
		*n++
		r.counts.Store(string(m.Value), *n)
		r.mu.Lock()
		r.got = append(r.got, m)
		r.mu.Unlock()
		if s.outcome != nil {
			return s.outcome(m)
		}
		return nil
	}), topology.Keep(timesSeen), topology.Tasks(2))
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.ended)
		r.err = topology.Run(ctx, r.topology)
	}()
	f.t.Cleanup(func() {
		r.cancel()
		<-r.ended
		if f.t.Failed() {
			f.t.Logf("the run's log:\n%s", r.logged())
		}
	})
	return r
}

// wantCounted waits for the run's end, and fails unless it has counted just these values, to one each.
func (r *countingRun) wantCounted(values ...string) {
	r.t.Helper()
	if err := r.wait(); err != nil {
		r.t.Fatal(err)
	}
	got, want := map[string]int{}, map[string]int{}
	for value, n := range r.counts.Range {
		got[value.(string)] = n.(int)
	}
	for _, value := range values {
		want[value] = 1
	}
	if !maps.Equal(got, want) {
		r.t.Fatalf("the counts are %.600s, want 1 for each of %.600s", fmt.Sprint(got), fmt.Sprint(values))
	}
}

func (f *fixture) countToEnd(s setup) *countingRun {
	cfg := f.config()
	cfg.StopAtEnd = true
	return f.count(cfg, s)
}

func onFakeBroker(t *testing.T, partitions int, opts ...kfake.Opt) (*fixture, *kfake.Cluster) {
	t.Parallel()
	cluster := fakeCluster(t, opts...)
	return newFixture(t, cluster.ListenAddrs()[0], partitions), cluster
}

func (f *fixture) grow(partitions int) {
	f.t.Helper()
	must(f.admin.CreatePartitions(f.t.Context(), []rdkafka.PartitionsSpecification{{Topic: f.topic, IncreaseTo: partitions}}))
	f.awaitPartitions(partitions)
}

// replaceTopic deletes the topic and creates it again.
func (f *fixture) replaceTopic(partitions int) {
	f.t.Helper()
	if r := must(f.admin.DeleteTopics(f.t.Context(), []string{f.topic}))[0]; r.Error.Code() != rdkafka.ErrNoError {
		f.t.Fatal(r.Error)
	}
	f.awaitPartitions(0)
	f.create(partitions)
}

// countsOnceThroughRestoresAndRescales needs a topic of four partitions.
func countsOnceThroughRestoresAndRescales(f *fixture) {
	for round, n := range []int{2, 5, 3} {
		values := f.produce(4, numbered(fmt.Sprint(round, "-"), 400)...)
		s := tasks(n)
		var failed atomic.Bool
		s.outcome = func(m kafka.Record) error {
			if string(m.Value) == values[250] && !failed.Swap(true) {
				return errors.New("a transient failure")
			}
			return nil
		}
		f.countToEnd(s).wantCounted(values...)
		end := int64(100 * (round + 1))
		if err := f.checkOffsets(end, end, end, end); err != nil {
			f.t.Fatal(err)
		}
	}
}

func TestResumedSpoutCountsOnceAndJoinsNoGroup(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, cluster := onFakeBroker(t, 4)
		cluster.ControlKey(int16(kmsg.JoinGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
			t.Error("a task asks to join the group")
			return nil, nil, false
		})
		countsOnceThroughRestoresAndRescales(f)
	})
}

func TestGroupSeedsOnlyTheFirstCheckpointedRun(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 1)
		setOffset := func(offset rdkafka.Offset) {
			must(f.admin.AlterConsumerGroupOffsets(t.Context(), []rdkafka.ConsumerGroupTopicPartitions{{
				Group: f.group, Partitions: []rdkafka.TopicPartition{{Topic: &f.topic, Offset: offset}},
			}}))
			f.awaitOffsets(int64(offset))
		}
		values := f.produce(1, numbered("a", 6)...)
		setOffset(4)
		f.countToEnd(setup{}).wantCounted(values[4:]...)
		for _, offset := range []rdkafka.Offset{0, 11} {
			values = f.produce(1, numbered(fmt.Sprint("b", offset), 3)...)
			setOffset(offset)
			f.countToEnd(setup{}).wantCounted(values...)
		}
	})
}

func TestAnEmptyStoreBehindOffsetsThatStateHasCountedIsRefused(t *testing.T) {
	f, _ := onFakeBroker(t, 2)
	f.countToEnd(setup{}).wantCounted() // it commits offsets, but has counted nothing
	f.dir = t.TempDir()
	first := f.produce(2, numbered("a", 10)...)
	f.countToEnd(setup{}).wantCounted(first...)
	second, store := f.produce(2, numbered("b", 10)...), f.dir

	f.dir = t.TempDir()
	for range 2 { // the first refusal must not make the second a first run
		if err := f.countToEnd(tasks(3)).wait(); err == nil || !strings.Contains(err.Error(), f.dir+"/test/checkpoints has none") {
			t.Fatalf("a run with an empty store gives %v", err)
		}
	}
	empty := f.dir
	f.dir = store
	f.countToEnd(setup{}).wantCounted(second...)

	f.dir = empty
	must(kafka.SetOffsets(t.Context(), f.config(), kafka.Seek{To: kafka.Earliest}))
	f.countToEnd(setup{}).wantCounted(slices.Concat(first, second)...)
}

func TestResumedSpoutReadsLaterPartitionsWhole(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 1)
		f.produce(1, "before")
		cfg := f.config()
		cfg.Start = kafka.Latest
		r := f.count(cfg, tasks(2))
		f.awaitOffsets(1)
		r.awaitGauge("lag", 0)
		f.grow(3)
		values := f.produce(3, numbered("a", 9)...)
		f.awaitOffsets(4, 3, 3)
		r.cancel()
		r.wantCounted(values...)

		f.grow(4)
		values = f.produce(4, numbered("b", 8)...)
		cfg.StopAtEnd = true
		f.count(cfg, setup{}).wantCounted(values...)
	})
}

// countsARecreatedTopicOnce needs a topic of two partitions.
func countsARecreatedTopicOnce(f *fixture) {
	r := f.count(f.config(), setup{})
	values := f.produce(1, numbered("old", 5)...) // so the second partition's position suits any log
	f.awaitOffsets(5, 0)
	f.replaceTopic(2)
	values = append(values, f.produce(2, numbered("new", 40)...)...)
	r.await(values...)
	f.awaitOffsets(20, 20)
	r.cancel()
	r.wantCounted(values...)

	f.replaceTopic(2)
	values = f.produce(2, numbered("newer", 60)...)
	f.countToEnd(setup{}).wantCounted(values...)
}

func TestResumedSpoutCountsARecreatedTopicOnce(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 2)
		countsARecreatedTopicOnce(f)
	})
}

func TestARecreatedTopicIsCountedOnceWhereFetchesGoByName(t *testing.T) {
	f, _ := onFakeBroker(t, 2, kfake.MaxVersions(kversion.V3_0_0()))
	countsARecreatedTopicOnce(f)
}

// The broker holds back the fetch that follows the old records, and answers it from the new topic.
func TestATopicRecreatedBetweenTwoFetchesIsCountedOnce(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, cluster := onFakeBroker(t, 1, kfake.MaxVersions(kversion.V3_0_0()))
		values := f.produce(1, numbered("old", 5)...)
		recreating, recreated := context.WithCancel(t.Context())
		cluster.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
			if topics := r.(*kmsg.FetchRequest).Topics; len(topics) > 0 && topics[0].Partitions[0].FetchOffset > 0 {
				cluster.SleepControl(func() { <-recreating.Done() })
			}
			return nil, nil, false
		})
		r := f.count(f.config(), setup{})
		r.await(values...)
		f.replaceTopic(1)
		values = append(values, f.produce(1, numbered("new", 20)...)...)
		recreated()
		r.await(values...)
		f.awaitOffsets(20)
		r.cancel()
		r.wantCounted(values...)
	})
}

func TestResumedSpoutReportsWhatRetentionTook(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 1)
		f.countToEnd(setup{}).wantCounted()
		values := f.produce(1, numbered("v", 10)...)
		must(f.admin.DeleteRecords(t.Context(), []rdkafka.TopicPartition{{Topic: &f.topic, Offset: 7}}))
		r := f.countToEnd(setup{})
		r.wantCounted(values[7:]...)
		r.awaitLost(7)
	})
}

func TestCheckpointsOnBrokersWithoutTopicIDs(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 1, kfake.MaxVersions(kversion.V2_7_0()))
		values := f.produce(1, numbered("old", 5)...)
		f.countToEnd(setup{}).wantCounted(values...)
		f.replaceTopic(1)
		values = f.produce(1, "a", "b")
		f.countToEnd(setup{}).wantCounted(values...)

		upgraded := newFixture(t, fakeCluster(t).ListenAddrs()[0], 0)
		upgraded.topic, upgraded.dir = f.topic, f.dir
		upgraded.create(1)
		upgraded.produce(1, "a", "b", "c")
		upgraded.countToEnd(setup{}).wantCounted("c")
		upgraded.replaceTopic(1)
		values = upgraded.produce(1, numbered("new", 9)...)
		upgraded.countToEnd(setup{}).wantCounted(values...)
	})
}

func TestResumedSpoutWaitsForItsTopicAndKeepsItsRate(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 0)
		cfg := f.config()
		cfg.RateLimit = 40
		r := f.count(cfg, tasks(2))
		r.awaitProblem("topics", "does not exist")
		f.create(2)
		began := time.Now()
		values := f.produce(2, numbered("v", 60)...)
		r.await(values...)
		if took := time.Since(began); took < time.Second {
			t.Errorf("60 records took %v at 40 a second", took)
		}
		r.cancel()
		r.wantCounted(values...)
	})
}

func TestResumedSpoutReadsOnBesideAGroupThatHasMembers(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 1)
		other := f.start(f.config(), setup{dir: t.TempDir()})
		other.await(f.produce(1, "a")...)
		f.awaitOffsets(1)
		r := f.count(f.config(), setup{})
		r.awaitLog("reading a partition")
		values := f.produce(1, "b")
		r.awaitProblem("commit", "a group of its own")
		r.await(values...)
		r.cancel()
		r.wantCounted(values...)
	})
}

// BenchmarkRestore measures the time from a failure to the first record that is read again, of which 200 ms are the
// runtime's back-off.
func BenchmarkRestore(b *testing.B) {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1)))
	defer cluster.Close()
	benchmarkRestore(b, newFixture(b, cluster.ListenAddrs()[0], 1))
}

func benchmarkRestore(b *testing.B, f *fixture) {
	var failed sync.Map
	tries := make(chan struct{}, 2)
	r := f.count(f.config(), setup{outcome: func(m kafka.Record) error {
		tries <- struct{}{}
		if _, again := failed.LoadOrStore(m.Offset, true); !again {
			return errors.New("a transient failure")
		}
		return nil
	}})
	var took []time.Duration
	for b.Loop() {
		f.produce(1, "v")
		<-tries
		began := time.Now()
		<-tries
		took = append(took, time.Since(began))
		f.awaitOffsets(int64(len(took)))
	}
	r.drain()
	b.ReportMetric(float64(slices.Max(took).Milliseconds()), "worst-ms/restore")
}
