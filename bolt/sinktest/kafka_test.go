//go:build services

package sinktest_test

import (
	"context"
	"encoding/binary"
	"net/netip"
	"strconv"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/bolt/sinktest"
	"github.com/topo/topo/internal/testkit/proxytest"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

// proxyKafka returns a proxy whose broker gives the proxy's address as its own.
func proxyKafka(t *testing.T) *proxytest.Proxy {
	proxy := newRewritingProxy(t, testserver.KafkaAddr)
	inMetadata := func(address string) []byte {
		a := netip.MustParseAddrPort(address)
		return binary.BigEndian.AppendUint32([]byte(a.Addr().String()), uint32(a.Port()))
	}
	proxy.Rewrite(inMetadata(testserver.KafkaAddr), inMetadata(proxy.Addr()))
	return proxy
}

// readTopic returns the keys in a topic of one partition, which the independent client reads up to a mark of its own.
func readTopic(t *testing.T, topic string) (ids []int) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.ConsumeTopics(topic),
		kgo.FetchMaxWait(50*time.Millisecond))
	must(t, err)
	defer client.Close()
	mark, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic}).First()
	must(t, err)
	for {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for _, r := range fetches.Records() {
			if r.Offset == mark.Offset {
				return ids
			} else if r.Key != nil {
				ids = append(ids, number(t, string(r.Key)))
			}
		}
	}
}

func TestKafka(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Sink[kafka.Record] {
		admin, err := rdkafka.NewAdminClient(&rdkafka.ConfigMap{"bootstrap.servers": testserver.KafkaAddr})
		must(t, err)
		t.Cleanup(admin.Close)
		topics := [2]string{testserver.UniqueName(t), testserver.UniqueName(t)}
		create := func(topic string) {
			results, err := admin.CreateTopics(t.Context(), []rdkafka.TopicSpecification{
				{Topic: topic, NumPartitions: 1, Config: map[string]string{"max.message.bytes": "100000"}},
			})
			must(t, err)
			if code := results[0].Error.Code(); code != rdkafka.ErrNoError && code != rdkafka.ErrTopicAlreadyExists {
				t.Fatal(results[0].Error)
			}
		}
		blocked := false
		proxy := proxyKafka(t)
		cfg := kafka.Config{Brokers: proxy.Addr(), FlushAfter: sinktest.FlushAfter, Properties: map[string]string{
			"allow.auto.create.topics": "false", "compression.type": "none",
		}}

		return sinktest.Sink[kafka.Record]{
			Value: func(r sinktest.Record) kafka.Record {
				value := []byte("text")
				if r.Rejected {
					value = make([]byte, 200_000)
				}
				return kafka.Record{Topic: topics[r.Destination], Key: []byte(strconv.Itoa(r.ID)), Value: value}
			},
			RejectReason: "too large",
			Add: func(topo *topology.Topology, in topology.Input[kafka.Record]) {
				create(topics[0])
				if !blocked {
					create(topics[1])
				}
				topology.AddBolt(topo, "sink", in, kafka.Bolt(cfg, same[kafka.Record]), topology.Tasks(2))
			},
			Stored: func(destination int) []int { return readTopic(t, topics[destination]) },
			Block: func() func() {
				blocked = true
				return func() { create(topics[1]) }
			},
			Outage:  proxy.Cut,
			Appends: true,
		}
	})
}
