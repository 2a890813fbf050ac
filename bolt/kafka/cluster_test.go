package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// A gate is the listener of a broker that can be taken away while the cluster still lists it.
type gate struct {
	net.Listener
	mu          sync.Mutex
	unreachable bool
	conns       []net.Conn
}

func (g *gate) Accept() (net.Conn, error) {
	conn, err := g.Listener.Accept()
	if err == nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.conns = append(g.conns, conn)
		if g.unreachable {
			conn.Close()
		}
	}
	return conn, err
}

func (g *gate) setUnreachable(unreachable bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unreachable = unreachable
	for _, conn := range g.conns {
		conn.Close()
	}
	g.conns = nil
}

// gated returns a cluster in which broker 0 leads the even partitions of "t", broker 1 the odd ones, and broker 2 is
// the controller.
func gated(t *testing.T) (*kfake.Cluster, Config, []*gate) {
	var gates []*gate
	cluster, cfg := fake(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		gates = append(gates, &gate{Listener: l})
		return gates[len(gates)-1], err
	}))
	lead(t, cluster, "t", 0, 1, 0, 1)
	return cluster, cfg, gates
}

func lead(t *testing.T, cluster *kfake.Cluster, topic string, leaders ...int32) {
	for partition, leader := range leaders {
		if err := cluster.MoveTopicPartition(topic, int32(partition), leader); err != nil {
			t.Fatal(err)
		}
	}
}

func compacted(t *testing.T, cluster *kfake.Cluster, topic string) {
	if err := cluster.CreateTopic(topic, 4, map[string]string{"cleanup.policy": "compact"}); err != nil {
		t.Fatal(err)
	}
}

func TestNothingWaitsForTheController(t *testing.T) {
	cluster, cfg, gates := gated(t)
	cfg.Topic = "keyed"
	compacted(t, cluster, cfg.Topic)
	lead(t, cluster, cfg.Topic, 0, 1, 0, 1)
	gates[2].setUnreachable(true)
	if err := Check(t.Context(), cfg); err != nil {
		t.Error(err)
	}
	// The fake would store the record without a key, so its dead letter shows that the bolt has read the settings.
	start(t, cfg).send(Record{}).send(numbered(0, 500)...).expect("the topic is compacted")
	gates[2].setUnreachable(false)
	checkNumbered(t, peerOf(t, cfg.Brokers).read(cfg.Topic), 500)
}

func TestALeaderThatIsAwayIsNamedAndWaitedFor(t *testing.T) {
	t.Parallel()
	for _, acks := range []string{"all", "0"} {
		t.Run(acks, func(t *testing.T) {
			cluster, cfg, gates := gated(t)
			cfg.Properties = map[string]string{"acks": acks}
			gates[1].setUnreachable(true)
			s := start(t, cfg).send(numbered(0, 500)...)
			s.awaitProblem(fmt.Sprintf("broker 1 at %s, the leader of partition", cluster.ListenAddrs()[1]))
			if acks == "0" && s.acked() > 0 {
				t.Errorf("%d records were sent before every leader had answered", s.acked())
			}
			gates[1].setUnreachable(false)
			p := peerOf(t, cfg.Brokers)
			eventually(t, "all have arrived", func() bool { return s.acked() == 500 && p.size("t") >= 500 })
			s.expect()
			checkNumbered(t, p.read("t"), 500)
		})
	}
}

func TestOrderSurvivesMovingLeaders(t *testing.T) {
	cluster, cfg, _ := gated(t)
	s := start(t, cfg)
	for i := range int32(6) {
		s.send(numbered(int(i)*500, int(i+1)*500)...).awaitAcked(int(i)*500 + 1)
		lead(t, cluster, "t", i%3, (i+1)%3, (i+2)%3, i%3)
	}
	s.expect()
	checkNumbered(t, peerOf(t, cfg.Brokers).read("t"), 3000)
}

func TestCheckCreatesNothing(t *testing.T) {
	cluster, cfg := fake(t, kfake.AllowAutoTopicCreation())
	tellSettings(cluster, nil, map[string]string{"auto.create.topics.enable": "true"})
	cfg.Topic = "new"
	if err := Check(t.Context(), cfg); err != nil || cluster.TopicInfo("new") != nil {
		t.Errorf("Check returned %v, and the topic is %v", err, cluster.TopicInfo("new"))
	}
	cfg.Admit = func(string, []string) error { return errors.New("not admitted") }
	start(t, cfg).send(Record{}, Record{Topic: "t"}).expect("not admitted")
	if cluster.TopicInfo("new") != nil {
		t.Error("a topic that was not admitted has been created")
	}
}

// tellSettings has the brokers describe each topic and broker so. For nil they refuse to.
func tellSettings(cluster *kfake.Cluster, topic, broker map[string]string) {
	cluster.ControlKey(kmsg.DescribeConfigs.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		reply := r.ResponseKind().(*kmsg.DescribeConfigsResponse)
		for _, asked := range r.(*kmsg.DescribeConfigsRequest).Resources {
			answer := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
			settings := broker
			if asked.ResourceType == kmsg.ConfigResourceTypeTopic {
				settings = topic
			}
			if settings == nil {
				answer.ErrorCode = kerr.ClusterAuthorizationFailed.Code
			}
			for name, value := range settings {
				answer.Configs = append(answer.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value})
			}
			reply.Resources = append(reply.Resources, answer)
		}
		return reply, nil, true
	})
}

// recordsOf returns the records of an uncompressed batch.
func recordsOf(t *testing.T, wire []byte) []kmsg.Record {
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(wire); err != nil {
		t.Error(err)
	}
	records := make([]kmsg.Record, batch.NumRecords)
	for i := range records {
		if err := records[i].ReadFrom(batch.Records); err != nil {
			t.Error(err)
		}
		batch.Records = batch.Records[len(records[i].AppendTo(nil)):]
	}
	return records
}

func lacksKey(r kmsg.Record) bool { return r.Key == nil }

func TestAnOldBrokerBeginsToCompactATopicWhoseSettingsAreUnknown(t *testing.T) {
	cluster, cfg := fake(t, kfake.MaxVersions(kversion.V1_1_0()))
	tellSettings(cluster, nil, nil)
	var compacted atomic.Bool
	refuse(cluster, func(batch []byte) *kerr.Error {
		if compacted.Load() && slices.ContainsFunc(recordsOf(t, batch), lacksKey) {
			return kerr.CorruptMessage
		}
		return nil
	})
	s := start(t, cfg).send(Record{})
	s.awaitAcked(1)
	compacted.Store(true)
	s.send(numbered(0, 300)...).send(Record{}).send(numbered(300, 600)...).expect("calls it corrupt")
	written := peerOf(t, cfg.Brokers).read("t")
	checkNumbered(t, slices.DeleteFunc(written, func(r *kgo.Record) bool { return r.Key == nil }), 600)
}

func TestAnOldBrokerCallsARecordWithoutAKeyCorrupt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, acks string
		settings   map[string]string
		reasons    []string
	}{
		{"told", "all", map[string]string{"cleanup.policy": "compact,delete"}, []string{"is compacted", "is compacted"}},
		{"not told", "all", nil, []string{"calls it corrupt", "is compacted"}},
		{"not told, acks 1", "1", nil, []string{"calls it corrupt", "is compacted"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster, cfg := fake(t, kfake.MaxVersions(kversion.V1_1_0()))
			cfg.Properties = map[string]string{"acks": c.acks}
			tellSettings(cluster, c.settings, nil)
			refuse(cluster, func(batch []byte) *kerr.Error {
				records := recordsOf(t, batch)
				if !slices.ContainsFunc(records, lacksKey) {
					return nil
				}
				if len(records) > 1 {
					t.Error("the record without a key shares its batch, so later batches can overtake the others")
				}
				return kerr.CorruptMessage
			})
			s := start(t, cfg).send(numbered(0, 100)...)
			s.awaitAcked(100)
			s.send(numbered(100, 300)...).send(Record{}).send(numbered(300, 600)...).send(Record{}).
				send(numbered(600, 900)...).expect(c.reasons...)
			checkNumbered(t, peerOf(t, cfg.Brokers).read("t"), 900)
		})
	}
}

func TestABatchThatIsCorruptOnceIsSentAgain(t *testing.T) {
	cluster, cfg := fake(t)
	var tries atomic.Int32
	refuse(cluster, func([]byte) *kerr.Error {
		if tries.Add(1) == 1 {
			return kerr.CorruptMessage
		}
		return nil
	})
	start(t, cfg).send(numbered(0, 1)...).expect()
	checkNumbered(t, peerOf(t, cfg.Brokers).read("t"), 1)
}

var withHeaders = Record{Headers: []Header{{Key: "id", Value: []byte("1")}}}

func TestKafka010(t *testing.T) {
	cluster, cfg := fake(t, kfake.MaxVersions(kversion.V0_10_2()))
	var batches atomic.Int32
	refuse(cluster, func([]byte) *kerr.Error { // the fake cannot store the old format, so this answers for it
		batches.Add(1)
		return &kerr.Error{}
	})
	const tooOld = "older than Kafka 0.11, and has no idempotent writes"
	if err := Check(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), tooOld) {
		t.Errorf("Check returned %v", err)
	}
	start(t, cfg).send(Record{}).awaitProblem(tooOld)

	cfg.Properties = map[string]string{"enable.idempotence": "false"}
	if err := Check(t.Context(), cfg); err != nil {
		t.Error(err)
	}
	s := start(t, cfg).send(Record{})
	s.awaitAcked(1)
	s.send(withHeaders).awaitProblem("have headers, which would be lost: a broker is older than Kafka 0.11")
	if batches.Load() != 1 || s.acked() != 1 {
		t.Errorf("%d batches were sent, and %d records acked", batches.Load(), s.acked())
	}
}

func TestATopicInAnOldFormat(t *testing.T) {
	t.Parallel()
	old := map[string]string{"message.format.version": "0.10.2-IV0"}
	t.Run("idempotent", func(t *testing.T) {
		cluster, cfg := fake(t)
		refuse(cluster, func([]byte) *kerr.Error { return kerr.UnsupportedForMessageFormat })
		start(t, cfg).send(Record{}).awaitProblem("message.format.version before 0.11")
	})
	t.Run("with headers", func(t *testing.T) {
		cluster, cfg := fake(t)
		tellSettings(cluster, old, map[string]string{"inter.broker.protocol.version": "2.8-IV1"})
		cfg.Properties = map[string]string{"acks": "1"}
		s := start(t, cfg).send(Record{})
		s.awaitAcked(1)
		s.send(withHeaders).awaitProblem("would be lost: its message.format.version")
	})
	t.Run("which the brokers ignore", func(t *testing.T) {
		cluster, cfg := fake(t)
		tellSettings(cluster, old, map[string]string{"inter.broker.protocol.version": "3.6-IV2"})
		cfg.Properties = map[string]string{"acks": "1"}
		start(t, cfg).send(withHeaders).expect()
		if got := peerOf(t, cfg.Brokers).read("t"); len(got) != 1 || len(got[0].Headers) != 1 {
			t.Errorf("the topic has %+v", got)
		}
	})
}

func TestOneCallerWaitsForBrokersThatAreAway(t *testing.T) {
	_, cfg, gates := gated(t)
	for _, g := range gates {
		g.setUnreachable(true)
	}
	c, err := newClient(cfg, discard)
	if err != nil {
		t.Fatal(err)
	}
	defer c.close()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, cause := c.describe(ended, "t")
	for _, g := range gates {
		g.setUnreachable(false)
	}

	c.awaiting.Lock() // as the caller that waits does
	if _, err := c.describe(t.Context(), "t"); cause == nil || !errors.Is(err, cause) {
		t.Errorf("a second caller got %v, want %v", err, cause)
	}
	c.awaiting.Unlock()
	eventually(t, "the brokers are found", func() bool {
		_, err := c.describe(t.Context(), "t")
		return err == nil
	})
	c.awaiting.Lock()
	defer c.awaiting.Unlock()
	if _, err := c.describe(t.Context(), "t"); err != nil {
		t.Errorf("with the brokers back, a second caller got %v", err)
	}
}
