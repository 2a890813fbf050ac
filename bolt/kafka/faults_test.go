package kafka

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/topology"
)

// These tests need a broker that misbehaves on cue.

func fake(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, Config) {
	t.Parallel()
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(3), kfake.SeedTopics(4, "t"))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster, Config{Brokers: cluster.ListenAddrs()[0], Topic: "t"}
}

// refuse answers each produce request for which judge returns an error. librdkafka sends one batch in each.
func refuse(cluster *kfake.Cluster, verdictOn func(batch []byte) *kerr.Error) {
	cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		request := r.(*kmsg.ProduceRequest)
		topic := request.Topics[0]
		verdict := verdictOn(topic.Partitions[0].Records)
		if verdict == nil {
			return nil, nil, false
		}
		reply := request.ResponseKind().(*kmsg.ProduceResponse)
		reply.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID}}
		for _, p := range topic.Partitions {
			refusal := kmsg.NewProduceResponseTopicPartition() // the zero value would name broker 0 as the new leader
			refusal.Partition, refusal.ErrorCode, refusal.BaseOffset = p.Partition, verdict.Code, -1
			reply.Topics[0].Partitions = append(reply.Topics[0].Partitions, refusal)
		}
		return reply, nil, true
	})
}

func TestRefusalsThatAreNoRecordsFault(t *testing.T) {
	t.Parallel()
	for verdict, words := range map[*kerr.Error]string{
		kerr.TopicAuthorizationFailed: `not authorised to write topic "t"`,
		kerr.NotEnoughReplicas:        `does not confirm the records for topic "t": the last try ended with "Broker: Not enough in-sync`,
	} {
		t.Run(verdict.Message, func(t *testing.T) {
			cluster, cfg := fake(t)
			cfg.Properties = map[string]string{"linger.ms": "200"} // one batch a partition, which the fix cannot split
			var fixed atomic.Bool
			refuse(cluster, func([]byte) *kerr.Error {
				if fixed.Load() {
					return nil
				}
				return verdict
			})
			s := start(t, cfg).send(numbered(0, 500)...)
			s.awaitProblem(words)
			if s.acked() > 0 {
				t.Errorf("%d records were acked without a report", s.acked())
			}
			fixed.Store(true)
			s.send(numbered(500, 1000)...).expect()
			checkNumbered(t, peerOf(t, cfg.Brokers).read("t"), 1000)
		})
	}
}

func TestALimitThatTheBrokerDoesNotReport(t *testing.T) {
	cluster, cfg := fake(t)
	refuse(cluster, func(batch []byte) *kerr.Error {
		if len(batch) > 5000 {
			return kerr.MessageTooLarge
		}
		return nil
	})
	cfg.Properties = map[string]string{"acks": "1"}
	start(t, cfg).send(numbered(0, 300)...).send(Record{Key: []byte("0"), Value: make([]byte, 6000)}).
		send(numbered(300, 600)...).expect("too large")
	records := peerOf(t, cfg.Brokers).read("t")
	// In this case no order is promised.
	slices.SortFunc(records, func(a, b *kgo.Record) int { return slices.Compare(a.Value, b.Value) })
	checkNumbered(t, records, 600)
}

func TestAWrongPasswordIsShownAndADrainEnds(t *testing.T) {
	_, cfg := fake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "right"))
	cfg.Properties = map[string]string{
		"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN",
		"sasl.username": "me", "sasl.password": "hunter2",
	}
	s := start(t, cfg, topology.DrainTimeout(100*time.Millisecond)).send(Record{})
	if err := Check(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "authentication") {
		t.Errorf("Check returned %v", err)
	}
	s.awaitProblem("authentication")
	if strings.Contains(s.problems(), "hunter2") {
		t.Errorf("the password is in %s", s.problems())
	}
	s.stop()
	if err := <-s.ended; err == nil || !strings.Contains(err.Error(), "unacked") {
		t.Errorf("the run ended with %v", err)
	}
}

func TestAFatalErrorMakesANewProducer(t *testing.T) {
	_, cfg := fake(t)
	w, err := newWriter(cfg, discard)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	write := func(records []Record) error {
		var deliveries []*delivery
		for _, r := range records {
			r.Topic = "t"
			deliveries = append(deliveries, &delivery{Record: r, size: r.size()})
		}
		return w.Write(t.Context(), deliveries)
	}
	if err := write(numbered(0, 50)); err != nil {
		t.Fatal(err)
	}
	w.client.TestFatalError(rdkafka.ErrOutOfOrderSequenceNumber, "a test")
	eventually(t, "the error has arrived", w.client.broken.Load)
	if err := write(numbered(50, 100)); err != nil {
		t.Fatal(err)
	}
	checkNumbered(t, peerOf(t, cfg.Brokers).read("t"), 100)
}

func TestRecordsThatKafkaCannotExpress(t *testing.T) {
	_, cfg := fake(t)
	cfg.Topic = ""
	start(t, cfg).send(
		Record{},
		Record{Topic: "a b"},
		Record{Topic: "t", Partition: new(int32(-1))},
		Record{Topic: "t", Time: time.UnixMilli(0)},
		Record{Topic: "t", Time: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
		Record{Topic: "t", Headers: []Header{{Key: "a\x00b"}}},
	).expect("no topic", `"a b" is not`, "partition is -1", "1970-01-01", "9999-01-01", "NUL")
}
