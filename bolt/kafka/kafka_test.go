//go:build services

package kafka

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/internal/testkit/testserver"
)

// shared returns a Config for a topic of the test's own, which the broker creates on first use.
func shared(t *testing.T) (Config, peer) {
	t.Parallel()
	return Config{Brokers: testserver.KafkaAddr, Topic: testserver.UniqueName(t)}, peerOf(t, testserver.KafkaAddr)
}

// remove deletes a topic, and waits until the broker has forgotten it.
func (p peer) remove(topic string) {
	c := p.client()
	defer c.Close()
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &topic}}
	if _, err := request.RequestWith(p.t.Context(), c); err != nil {
		p.t.Fatal(err)
	}
	eventually(p.t, "the topic is gone", func() bool {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
		reply, err := request.RequestWith(p.t.Context(), c)
		return err == nil && reply.Topics[0].ErrorCode != 0
	})
}

func noise(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func TestEveryPartOfARecordArrives(t *testing.T) {
	cfg, p := shared(t)
	stamp, other := time.UnixMilli(1_500_000_000_123), cfg.Topic+"x"
	headers := []Header{{"a", []byte("1")}, {"a", []byte{0, 255}}, {"empty", []byte{}}, {"null", nil}}
	want := []Record{
		{Partition: new(int32(2)), Key: []byte("航班"), Value: []byte{0, 1}, Headers: headers, Time: stamp},
		{Partition: new(int32(2)), Key: []byte{}, Value: []byte{}, Time: stamp},
		{Partition: new(int32(2)), Time: stamp},
	}
	began := time.Now().Truncate(time.Millisecond)
	start(t, cfg).send(want...).send(Record{Topic: other}, Record{Partition: new(int32(4))}).
		expect("is for partition 4, and topic")

	var got []Record
	for _, r := range p.read(cfg.Topic) {
		got = append(got, Record{Partition: &r.Partition, Key: r.Key, Value: r.Value, Time: r.Timestamp})
		for _, h := range r.Headers {
			got[len(got)-1].Headers = append(got[len(got)-1].Headers, Header(h))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := p.read(other); len(got) != 1 || got[0].Timestamp.Before(began) {
		t.Errorf("the other topic has %+v", got)
	}
}

func TestKeysGoWhereJavaPutsThem(t *testing.T) {
	cfg, p := shared(t)
	s := start(t, cfg).send(Record{Key: []byte{}})
	for i := range 500 {
		s.send(Record{Key: noise(1 + i%20)})
	}
	s.expect()
	java := kgo.StickyKeyPartitioner(nil).ForTopic(cfg.Topic) // franz-go's copy of Java's
	records := p.read(cfg.Topic)
	for _, r := range records {
		if want := java.Partition(r, 4); int(r.Partition) != want {
			t.Fatalf("key %x is in partition %d, want %d", r.Key, r.Partition, want)
		}
	}
	if len(records) != 501 {
		t.Errorf("there are %d records", len(records))
	}
}

func TestCustomPartitioner(t *testing.T) {
	cfg, p := shared(t)
	cfg.Partitioner = func(r Record, partitions int) int { return partitions - len(r.Value) }
	s := start(t, cfg)
	for n := range 6 {
		s.send(Record{Value: make([]byte, n)})
	}
	s.expect("partition 4,", "partition -1,")
	records := p.read(cfg.Topic)
	if len(records) != 4 || slices.ContainsFunc(records, func(r *kgo.Record) bool {
		return int(r.Partition) != 4-len(r.Value)
	}) {
		t.Errorf("got %+v", records)
	}
}

func TestPropertiesPassThrough(t *testing.T) {
	t.Parallel()
	const none, gzip, zstd = 0, 1, 4
	for name, c := range map[string]struct {
		properties map[string]string
		idempotent bool
		codec      uint8
	}{
		"defaults":     {nil, true, none},
		"acks 1":       {map[string]string{"acks": "1", "compression.type": "gzip", "linger.ms": "50"}, false, gzip},
		"acks 0":       {map[string]string{"request.required.acks": "0", "batch.size": "500"}, false, none},
		"a Java file":  {map[string]string{"retries": "0", "compression.codec": "zstd", "linger.ms": "50"}, true, zstd},
		"a tiny queue": {map[string]string{"queue.buffering.max.messages": "100"}, true, none},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, p := shared(t)
			cfg.Properties = c.properties
			s := start(t, cfg).send(numbered(0, 3000)...)
			eventually(t, "all have arrived", func() bool { return s.acked() == 3000 && p.size(cfg.Topic) >= 3000 })
			s.expect()
			records := p.read(cfg.Topic)
			checkNumbered(t, records, 3000)
			if r := records[1500]; r.ProducerID >= 0 != c.idempotent || r.Attrs.CompressionType() != c.codec {
				t.Errorf("the producer id is %d and the codec %d", r.ProducerID, r.Attrs.CompressionType())
			}
		})
	}
}

func TestARefusedRecordDisturbsNoOther(t *testing.T) {
	t.Parallel()
	key := []byte("0")
	for name, c := range map[string]struct {
		setting, property string
		culprit           Record
		reason            string
	}{
		"default limit":  {"retention.ms=-1", "", Record{Key: key, Value: noise(2 << 20)}, "topic's max.message.bytes"},
		"low limit":      {"max.message.bytes=20000", "", Record{Key: key, Value: noise(20000)}, "topic's max.message.bytes"},
		"with acks 1":    {"max.message.bytes=20000", "acks=1", Record{Key: key, Value: noise(30000)}, "max.message.bytes"},
		"with acks 0":    {"max.message.bytes=20000", "acks=0", Record{Key: key, Value: noise(30000)}, "in silence"},
		"client's limit": {"retention.ms=-1", "message.max.bytes=9000", Record{Value: noise(9001)}, "producer's message.max"},
		"client's queue": {"retention.ms=-1", "queue.buffering.max.kbytes=64", Record{Value: noise(70000)}, "max.kbytes"},
		"no key":         {"cleanup.policy=compact", "", Record{Partition: new(int32(1))}, "compacted"},
		"in the future":  {"retention.ms=-1", "", Record{Key: key, Time: time.Now().AddDate(1, 0, 0)}, "timestamp"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, p := shared(t)
			p.create(cfg.Topic, c.setting)
			if key, value, ok := strings.Cut(c.property, "="); ok {
				cfg.Properties = map[string]string{key: value}
			}
			s := start(t, cfg).send(c.culprit).send(numbered(0, 1500)...).send(c.culprit).send(numbered(1500, 3000)...)
			eventually(t, "all have arrived", func() bool { return s.acked() == 3000 && p.size(cfg.Topic) >= 3000 })
			s.expect(c.reason, c.reason)
			checkNumbered(t, p.read(cfg.Topic), 3000)
		})
	}
}

func TestOnlyTheBrokerJudgesSize(t *testing.T) {
	cfg, p := shared(t)
	roomy := cfg.Topic + "x"
	p.create(roomy, "max.message.bytes=8000000")
	cfg.Properties = map[string]string{"compression.type": "lz4"}
	big, squeezable := noise(5<<20), make([]byte, 5<<20)
	start(t, cfg).send(Record{Topic: roomy, Value: big}, Record{Value: squeezable}).expect()
	if !bytes.Equal(p.read(roomy)[0].Value, big) || !bytes.Equal(p.read(cfg.Topic)[0].Value, squeezable) {
		t.Error("a large value has changed")
	}
}

func TestAMissingTopicWaitsAndHoldsUpNoOther(t *testing.T) {
	cfg, p := shared(t)
	if err := Check(t.Context(), cfg); err != nil {
		t.Errorf("the broker would create the topic, yet: %v", err)
	}
	cfg.Properties = map[string]string{"allow.auto.create.topics": "false"}
	if err := Check(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("Check returned %v", err)
	}
	p.create(cfg.Topic + "x")
	s := start(t, cfg).send(numbered(0, 100)...)
	s.awaitProblem(fmt.Sprintf("%s: kafka: topic %[1]q does not exist", cfg.Topic))
	s.send(Record{Topic: cfg.Topic + "x"}).awaitAcked(1)
	p.create(cfg.Topic)
	s.send(numbered(100, 200)...).awaitAcked(201)
	eventually(t, "the problem has cleared", func() bool { return s.problems() == "" })
	checkNumbered(t, p.read(cfg.Topic), 200)

	p.remove(cfg.Topic)
	s.send(numbered(0, 100)...).awaitProblem("does not exist")
	p.create(cfg.Topic)
	s.send(numbered(100, 200)...).expect()
	checkNumbered(t, p.read(cfg.Topic), 200)
}

func TestAdmit(t *testing.T) {
	cfg, _ := shared(t)
	cfg.Admit = func(_ string, existing []string) error {
		if len(slices.DeleteFunc(existing, func(name string) bool { return !strings.HasPrefix(name, cfg.Topic) })) >= 2 {
			return errors.New("too many")
		}
		return nil
	}
	s := start(t, cfg)
	for i := range 4 {
		s.send(Record{Topic: fmt.Sprint(cfg.Topic, i)})
	}
	s.expect("too many", "too many")
}

func TestOrderSurvivesAKilledBroker(t *testing.T) {
	t.Parallel()
	n := 20_000
	if testserver.Long() {
		n = 300_000
	}
	broker := testserver.StartKafka(t)
	s := start(t, Config{Brokers: broker.Addr(), Topic: "t"})
	s.send(numbered(0, 10)...).awaitAcked(10)
	s.send(numbered(10, n/2)...)
	broker.Kill()
	s.send(numbered(n/2, n/2+100)...).awaitProblem("cannot reach Kafka at " + broker.Addr())
	broker.Start()
	s.send(numbered(n/2+100, n)...).awaitAcked(n)
	eventually(t, "the problem has cleared", func() bool { return s.problems() == "" })
	s.expect()
	checkNumbered(t, peerOf(t, broker.Addr()).read("t"), n)
}
