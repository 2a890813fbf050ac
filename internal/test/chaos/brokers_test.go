//go:build services && linux

package chaos

// The run in which Kafka is what breaks: three brokers, and topologies that read and write them.

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/internal/testkit/testserver"
)

// It does not run beside the other tests, whose leases three JVMs could starve.
func TestBrokersFailUnderLoad(t *testing.T) {
	plan, burst := "kill-partition-leader,kill-controller,kill-follower,unclean-election", 2
	if testserver.Long() {
		plan, burst = plan+",freeze-partition-leader,kill-all-brokers,"+plan, 5
	}
	chosen := schedule(t, seed(t), brokerFaults, plan)
	r := startBrokerRun(t, burst)
	for _, f := range chosen {
		r.inflict(f)
	}
	r.verify()
}

// A brokerRun is a Kafka cluster, its load, its readers, and the faults that it has been put through.
type brokerRun struct {
	tb    testing.TB
	kafka *testserver.KafkaCluster
	// The safe topics have three replicas, and never lose a record. The fragile ones have the same two replicas for
	// all their partitions, and take writes on one alone. The relay copies safe to both outputs.
	safe, fragile, safeOutput, fragileOutput *testserver.Topic

	load    *producer
	readers []*reader
	store   *hbase.Client
	table   string
	rounds  []*round
}

// A round is one fault with its load. It ends when all readers have committed all of that, so rounds share no record.
type round struct {
	fault string
	// The round's records have the serial numbers from first to before end.
	first, end int
	// cutAt is the serial number of the first record that was sent after the leader of an unclean election had died,
	// or 0 in a round without one.
	cutAt int
	// uncut is what the fragile topic held while that leader alone had its end.
	uncut []audit.Entry
	ended time.Time
	// lost is how much each reader's lost_records grew.
	lost map[*reader]int64
}

func startBrokerRun(tb testing.TB, burst int) *brokerRun {
	r := &brokerRun{tb: tb, kafka: testserver.StartKafkaCluster(tb), table: testserver.UniqueName(tb)}
	safe := testserver.TopicSpec{Brokers: r.kafka.Addr(), Partitions: 3}
	fragile := safe
	fragile.Replicas, fragile.Settings = []int32{0, 1}, map[string]string{"min.insync.replicas": "1"}
	r.safe, r.safeOutput = testserver.NewPrivateTopic(tb, safe), testserver.NewPrivateTopic(tb, safe)
	r.fragile, r.fragileOutput = testserver.NewPrivateTopic(tb, fragile), testserver.NewPrivateTopic(tb, fragile)
	r.store = openTable(tb, r.table)
	r.load = startProducer(tb, r.safe, 100*time.Millisecond, burst)

	inputs := []*testserver.Topic{r.safe, r.fragile}
	for _, fetcher := range []string{"franz-go", "librdkafka"} {
		for _, a := range []absence{present, frozen, drained} {
			r.addReader("rows", fetcher, a, inputs, "-zookeeper", testserver.ZooKeeperAddr, "-table", r.table)
		}
		// A killed reader without state forgets what it had read, so only one with state can count its loss exactly.
		for _, a := range []absence{present, frozen, killed} {
			r.addReader("counts", fetcher, a, inputs)
		}
	}
	r.addReader("relay", "franz-go", present, inputs[:1], "-outputs", r.safeOutput.Name+","+r.fragileOutput.Name)
	r.inflict(brokerFault{"start", func(*brokerRun) {}})
	return r
}

func (r *brokerRun) addReader(job, fetcher string, a absence, topics []*testserver.Topic, args ...string) {
	var names []string
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	added := &reader{
		tb: r.tb, name: fmt.Sprintf("%s-%s-%s", job, fetcher, a), job: job, fetcher: fetcher, absence: a, topics: topics,
		args: slices.Concat(args, []string{"-brokers", r.kafka.Addr(), "-topics", strings.Join(names, ",")}),
	}
	added.open()
	r.readers = append(r.readers, added)
}

// inputs returns the partitions that the load goes to.
func (r *brokerRun) inputs() (all []topicPartition) {
	for _, topic := range []*testserver.Topic{r.safe, r.fragile} {
		for p := range topic.Partitions {
			all = append(all, topicPartition{topic, p})
		}
	}
	return all
}

// inflict plays a round. The load flows before the fault, during it and after it.
func (r *brokerRun) inflict(f brokerFault) {
	r.tb.Helper()
	r.logf("%s", f.name)
	now := &round{fault: f.name, first: r.load.next(), lost: map[*reader]int64{}}
	r.rounds = append(r.rounds, now)
	r.load.flow(true, r.inputs()...)
	r.awaitFlow()
	f.do(r)
	r.kafka.AwaitSettled()
	r.load.flow(false, r.inputs()...)
	r.awaitOffsets(func(committed, end int64) bool { return committed == end })

	now.end, now.ended = r.load.next(), time.Now()
	for _, reader := range r.readers {
		now.lost[reader] = reader.lost()
		for _, earlier := range r.rounds[:len(r.rounds)-1] {
			now.lost[reader] -= earlier.lost[reader]
		}
	}
}

// awaitFlow waits until every reader has committed a new record of each partition, and all before it.
func (r *brokerRun) awaitFlow() {
	r.tb.Helper()
	r.awaitOffsets(func(committed, end int64) bool { return committed >= end })
}

// awaitOffsets adds a record to each partition, and then compares each reader's offsets with the partitions' ends.
func (r *brokerRun) awaitOffsets(holds func(committed, end int64) bool) {
	r.tb.Helper()
	for _, to := range r.inputs() {
		r.load.send(to, 1)
	}
	r.load.awaitConfirmed()
	ends := map[*testserver.Topic][]int64{r.safe: r.safe.Ends(), r.fragile: r.fragile.Ends()}
	for _, reader := range r.readers {
		reader.awaitOffsets(ends, holds)
	}
}

func (r *brokerRun) logf(format string, args ...any) {
	r.tb.Helper()
	logTimed(r.tb, format, args...)
}
