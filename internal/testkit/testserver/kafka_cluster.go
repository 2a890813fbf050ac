package testserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A KafkaCluster is three private Kafka nodes, with the ids 0 to 2. Each is a broker and a voter in the controllers'
// quorum, so the cluster works while any two run. Topics have three replicas by default, of which two must take a
// write. Leadership moves only when a leader dies. Call the methods on the test's goroutine.
type KafkaCluster struct {
	t     testing.TB
	nodes []*Server
}

// StartKafkaCluster starts the nodes, and waits until all serve clients.
func StartKafkaCluster(t testing.TB) *KafkaCluster {
	t.Helper()
	var ports [3][]int
	var voters []string
	for id := range ports {
		ports[id] = reservePorts(t, len(kafkaKind.ports))
		voters = append(voters, fmt.Sprintf("%d@%s", id, loopback(ports[id][1])))
	}
	c := &KafkaCluster{t: t}
	for id := range ports {
		k := *kafkaKind
		k.name = fmt.Sprint("kafka-node", id)
		k.setUp = func(ctx context.Context, in *instance) error { return setUpKafka(ctx, in, nodeSettings(id, voters)) }
		k.command = func(in *instance) []string { return kafkaTool(in, "-Xmx256m", "kafka.Kafka", "server.properties") }
		c.nodes = append(c.nodes, newPrivate(t, &k, ports[id]))
	}
	c.Restart()
	return c
}

// Restart kills every node that runs, starts them all, and waits until the cluster has settled.
func (c *KafkaCluster) Restart() {
	c.t.Helper()
	for _, node := range c.nodes {
		node.Kill()
	}
	for _, node := range c.nodes {
		node.launch() // none is ready until there is a quorum
	}
	for _, node := range c.nodes {
		node.awaitReady()
	}
	c.AwaitSettled()
}

func nodeSettings(id int, voters []string) []string {
	// A dead broker stays the listed leader until its session ends. The long session is the default with ZooKeeper, and
	// outlasts the clients' request time-outs.
	session := 5000
	if Long() {
		session = 18000
	}
	return []string{
		fmt.Sprint("node.id=", id),
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"default.replication.factor=3",
		"min.insync.replicas=2",
		"offsets.topic.num.partitions=3",
		"offsets.topic.replication.factor=3",
		"auto.leader.rebalance.enable=false",
		fmt.Sprint("broker.session.timeout.ms=", session),
		"broker.heartbeat.interval.ms=500",
		fmt.Sprint("initial.broker.registration.timeout.ms=", readyTimeout.Milliseconds()),
	}
}

// Addr returns the brokers' addresses, with commas between them.
func (c *KafkaCluster) Addr() string {
	var addrs []string
	for _, node := range c.nodes {
		addrs = append(addrs, node.Addr())
	}
	return strings.Join(addrs, ",")
}

// Node returns the node with an id, to be killed and started again.
func (c *KafkaCluster) Node(id int32) *Server { return c.nodes[id] }

// running returns the ids of the nodes that have not been killed or stopped, in order.
func (c *KafkaCluster) running() (ids []int32) {
	for id, node := range c.nodes {
		if node.process != nil {
			ids = append(ids, int32(id))
		}
	}
	return ids
}

// Controller returns the id of the active controller. Kafka's metadata does not: it names a broker at random.
func (c *KafkaCluster) Controller() (id int32) {
	c.t.Helper()
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{
		Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1),
	}}
	eventually(c.t, func() error {
		reply, err := askBroker[*kmsg.DescribeQuorumResponse](c.t.Context(), c.nodes[c.running()[0]].Addr(), request)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
			return err
		}
		quorum := reply.Topics[0].Partitions[0]
		id = quorum.LeaderID
		return kerr.ErrorForCode(quorum.ErrorCode)
	})
	return id
}

// Replicas waits until the cluster has settled, and returns the ids of a partition's leader and of its other replicas.
func (c *KafkaCluster) Replicas(topic string, partition int32) (leader int32, followers []int32) {
	c.t.Helper()
	eventually(c.t, func() error {
		view, err := c.settled()
		if err != nil {
			return err
		}
		for _, t := range view.Topics {
			for _, p := range t.Partitions {
				if *t.Topic == topic && p.Partition == partition {
					leader, followers = p.Leader, slices.DeleteFunc(p.Replicas, func(id int32) bool { return id == p.Leader })
					return nil
				}
			}
		}
		return fmt.Errorf("there is no partition %d of %s", partition, topic)
	})
	return leader, followers
}

// AwaitSettled waits until each running broker knows which brokers run, that one of those leads each partition, and
// that exactly the running replicas are in sync.
func (c *KafkaCluster) AwaitSettled() {
	c.t.Helper()
	eventually(c.t, func() error {
		_, err := c.settled()
		return err
	})
}

func (c *KafkaCluster) settled() (view *kmsg.MetadataResponse, err error) {
	running := c.running()
	for _, id := range running {
		if view, err = metadataAt(c.t.Context(), c.nodes[id].Addr()); err == nil {
			err = checkSettled(view, running)
		}
		if err != nil {
			return nil, fmt.Errorf("broker %d: %w", id, err)
		}
	}
	return view, nil
}

func checkSettled(view *kmsg.MetadataResponse, running []int32) error {
	var listed []int32
	for _, b := range view.Brokers {
		listed = append(listed, b.NodeID)
	}
	slices.Sort(listed)
	if !slices.Equal(listed, running) {
		return fmt.Errorf("it lists the brokers %v, while %v run", listed, running)
	}
	for _, t := range view.Topics {
		for _, p := range t.Partitions {
			amiss := func(id int32) bool { return slices.Contains(running, id) != slices.Contains(p.ISR, id) }
			if !slices.Contains(running, p.Leader) || slices.ContainsFunc(p.Replicas, amiss) {
				return fmt.Errorf("partition %d of %s has the leader %d, and %v of %v in sync",
					p.Partition, *t.Topic, p.Leader, p.ISR, p.Replicas)
			}
		}
	}
	return nil
}

// ElectUnclean waits until the cluster has noticed its dead brokers, and makes a lagging replica the leader of each
// partition that has none in sync. Records that only the old leader had are then lost.
//
// The quorum needs two nodes, so use a topic with two replicas: kill its follower, write, kill its leader, start the
// follower, and call ElectUnclean.
func (c *KafkaCluster) ElectUnclean() {
	c.t.Helper()
	request := kmsg.NewPtrElectLeadersRequest()
	request.ElectionType = 1 // unclean; with no topics, for all partitions that need it
	eventually(c.t, func() error {
		_, electErr := askBroker[*kmsg.ElectLeadersResponse](c.t.Context(), c.nodes[c.running()[0]].Addr(), request)
		if _, err := c.settled(); err != nil {
			return errors.Join(err, electErr)
		}
		return nil
	})
}
