package kafka_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/kafka"
)

// The tests in this file need no server. They stage, on kfake, faults that the real broker cannot be made to show.

// TestMain lets many tests run at once whatever the number of cores, since they mostly wait for Kafka's timers.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16")
	os.Exit(m.Run())
}

func fakeCluster(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	c := must(kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, opts...)...))
	t.Cleanup(c.Close)
	return c
}

func TestLatestDoesNotApplyAgainOnANewHost(t *testing.T) {
	f, _ := onFakeBroker(t, 1)
	cfg, store := f.config(), t.TempDir()
	cfg.Start = kafka.Latest
	f.produce(1, "before")
	f.once(cfg, setup{store: store}).wantExactly()

	f.replaceTopic(1)
	must(f.admin.DeleteConsumerGroups(t.Context(), []string{f.group})) // Kafka deletes the offsets with the topic
	values := f.produce(1, numbered("new", 5)...)
	f.once(cfg, setup{store: store, dir: t.TempDir()}).wantExactly(values...)
}

func TestOnlyAFirstStartWaitsForTheCheckpointStore(t *testing.T) {
	f, _ := onFakeBroker(t, 1)
	cfg, store := f.config(), t.TempDir()
	cfg.Start = kafka.Latest
	obstacle := filepath.Join(store, "test")
	if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r := f.start(cfg, setup{store: store})
	r.awaitProblem("baseline", "checkpoint store")
	r.drain()

	f.once(cfg, setup{}).wantExactly() // without a store
	for _, dir := range []string{f.dir, t.TempDir()} {
		values := f.produce(1, "a")
		r := f.start(cfg, setup{store: store, dir: dir})
		r.await(values...)
		r.drain()
	}

	// A baseline that is only on a host's disk is copied to the store.
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	f.start(cfg, setup{store: store})
	poll.Limit(patience).Until(t, "the copy", func() bool {
		return len(must(filepath.Glob(filepath.Join(obstacle, "remembered", "kafka", "*.json")))) == 1
	})
}

func TestRefusedCommitIsShownAndMadeAgain(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		cluster := fakeCluster(t)
		var relent atomic.Bool
		cluster.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			if relent.Load() {
				return nil, nil, false
			}
			request := r.(*kmsg.OffsetCommitRequest)
			reply := request.ResponseKind().(*kmsg.OffsetCommitResponse)
			for _, topic := range request.Topics {
				refused := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic}
				for _, p := range topic.Partitions {
					refused.Partitions = append(refused.Partitions, kmsg.OffsetCommitResponseTopicPartition{
						Partition: p.Partition, ErrorCode: kerr.GroupAuthorizationFailed.Code,
					})
				}
				reply.Topics = append(reply.Topics, refused)
			}
			return reply, nil, true
		})
		f := newFixture(t, cluster.ListenAddrs()[0], 1)
		values := f.produce(1, numbered("v", 5)...)

		r := f.start(f.config(), setup{})
		r.await(values...)
		r.awaitProblem("commit", "Group authorization failed")
		r.awaitGauge("lag", 5)
		relent.Store(true)
		f.awaitOffsets(5)
		r.awaitProblem("commit", "")
		r.awaitGauge("lag", 0)
		r.wantExactly(values...)
	})
}

func TestUndecodableBatchIsNeverSkipped(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		cluster := fakeCluster(t)
		f := newFixture(t, cluster.ListenAddrs()[0], 1)
		first, second := f.produce(1, "a", "b"), f.produce(1, "c")
		var fixed atomic.Bool
		cluster.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			request := r.(*kmsg.FetchRequest)
			if fixed.Load() || len(request.Topics) == 0 || request.Topics[0].Partitions[0].FetchOffset > 0 {
				return nil, nil, false
			}
			const gzip = 1
			batch := kmsg.RecordBatch{Attributes: gzip, LastOffsetDelta: 1, NumRecords: 2, Records: []byte("not gzip")}
			p := kmsg.NewFetchResponseTopicPartition()
			p.HighWatermark, p.LastStableOffset, p.RecordBatches = 3, 3, sealed(batch)
			reply := request.ResponseKind().(*kmsg.FetchResponse)
			reply.Topics = []kmsg.FetchResponseTopic{{
				Topic: f.topic, TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p},
			}}
			return reply, nil, true
		})

		r := f.start(f.config(), setup{})
		r.awaitProblem("fetch", "ecompression")
		r.wantExactly()
		fixed.Store(true)
		f.awaitOffsets(3)
		r.wantExactly(append(first, second...)...)
		r.awaitProblem("fetch", "")
	})
}

func TestAuthentication(t *testing.T) {
	t.Parallel()
	cluster := fakeCluster(t,
		kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", "right-secret"), kfake.SeedTopics(1, "t"))
	addr := cluster.ListenAddrs()[0]
	config := func(password string) kafka.Config {
		return kafka.Config{Brokers: addr, Topics: []string{"t"}, Group: "g", Properties: map[string]string{
			"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN", "sasl.username": "reader",
			"sasl.password": password, "debug": "conf,security",
		}}
	}
	if err := kafka.Check(t.Context(), config("right-secret")); err != nil {
		t.Fatal(err)
	}
	r := (&fixture{t: t, dir: t.TempDir()}).start(config("wrong-secret"), setup{})
	wantError(t, kafka.Check(t.Context(), config("wrong-secret")), "authentication", "sasl")
	r.awaitProblem("brokers", "authentication")
	r.drain()
	if log := r.logged(); !strings.Contains(log, "sasl.username") || strings.Contains(log, "wrong-secret") {
		t.Error("want librdkafka's settings in the log, without the password")
	}
}

func TestOffsetsOutliveTheUpgradeThatBringsTopicIDs(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		old := newFixture(t, fakeCluster(t, kfake.MaxVersions(kversion.V2_7_0())).ListenAddrs()[0], 1)
		values := old.produce(1, "a", "b")
		old.once(old.config(), setup{}).wantExactly(values...)
		request := []rdkafka.ConsumerGroupTopicPartitions{{
			Group: old.group, Partitions: []rdkafka.TopicPartition{{Topic: &old.topic}},
		}}
		commits := must(old.admin.ListConsumerGroupOffsets(t.Context(), request)).ConsumerGroupsTopicPartitions

		upgraded := newFixture(t, fakeCluster(t).ListenAddrs()[0], 0)
		upgraded.topic, upgraded.group = old.topic, old.group
		upgraded.create(1)
		upgraded.produce(1, "a", "b", "c")
		must(upgraded.admin.AlterConsumerGroupOffsets(t.Context(), commits))
		upgraded.once(upgraded.config(), setup{}).wantExactly("c")
	})
}

func TestUnreachableBrokers(t *testing.T) {
	t.Parallel()
	cfg := kafka.Config{Brokers: testserver.FreeAddr(t), Topics: []string{"t"}, Group: "g"}
	r := (&fixture{t: t, dir: t.TempDir()}).start(cfg, setup{})
	wantError(t, kafka.Check(t.Context(), cfg), "cannot reach Kafka at "+cfg.Brokers, "Connection refused")
	r.awaitProblem("brokers", "Connection refused")
	r.drain()
}

func TestBadSettingsFailTheStart(t *testing.T) {
	t.Parallel()
	f := &fixture{t: t, dir: t.TempDir(), brokers: testserver.FreeAddr(t), topic: "t"}
	wantError(t, f.start(f.config(), setup{}).wait(), "no group")

	f.group = "g"
	cfg := f.config()
	cfg.Properties["sesion.timeout.ms"] = "7000"
	wantError(t, f.start(cfg, setup{}).wait(), "No such configuration property", "sesion.timeout.ms")
	wantError(t, kafka.Check(t.Context(), cfg), "sesion.timeout.ms")
}
