//go:build services

package testserver

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func sendValue(t *testing.T, topic *Topic, value string) {
	t.Helper()
	if err := topic.Send(kgo.StringRecord(value)); err != nil {
		t.Fatal(err)
	}
}

func wantValues(t *testing.T, topic *Topic, want ...string) {
	t.Helper()
	var got []string
	for _, r := range topic.Records() {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic holds %q, want %q", got, want)
	}
}

func TestAnUncleanElectionLosesWhatOnlyTheLeaderHad(t *testing.T) {
	if !Long() {
		t.Skip("it starts three brokers: set TOPO_TEST_LONG=1")
	}
	c := StartKafkaCluster(t)
	controller := c.Controller()
	topic := NewPrivateTopic(t, TopicSpec{
		Brokers: c.Addr(), Partitions: 1, Replicas: []int32{(controller + 1) % 3, controller},
		Settings: map[string]string{"min.insync.replicas": "1"},
	})
	leader, followers := c.Replicas(topic.Name, 0)
	sendValue(t, topic, "on both")
	c.Node(followers[0]).Kill()
	c.AwaitSettled()
	if now := c.Controller(); now == followers[0] {
		t.Errorf("the dead node %d is the controller", now)
	}
	sendValue(t, topic, "on the leader alone")
	wantValues(t, topic, "on both", "on the leader alone")

	c.Node(leader).Kill()
	c.Node(followers[0]).Start()
	c.ElectUnclean()
	sendValue(t, topic, "after the election")
	wantValues(t, topic, "on both", "after the election")
}

func TestTheOldKafkaHasNoTopicIDs(t *testing.T) {
	if !Long() {
		t.Skip("it fetches and starts Kafka 1.1: set TOPO_TEST_LONG=1")
	}
	topic := NewPrivateTopic(t, TopicSpec{Brokers: StartOldKafka(t).Addr(), Partitions: 1})
	sendValue(t, topic, "a record")
	wantValues(t, topic, "a record")
	view, err := metadataAt(t.Context(), topic.Brokers)
	if err != nil {
		t.Fatal(err)
	}
	if id := view.Topics[0].TopicID; id != [16]byte{} {
		t.Errorf("the topic has the id %x", id)
	}
}
