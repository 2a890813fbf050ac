//go:build services && linux

package chaos

// A brokerFault breaks the Kafka cluster, checks what must hold while it is broken, and repairs it.
type brokerFault struct {
	name string
	do   func(*brokerRun)
}

func (f brokerFault) String() string { return f.name }

var brokerFaults = []brokerFault{
	{"kill-partition-leader", killPartitionLeader},
	{"freeze-partition-leader", freezePartitionLeader},
	{"kill-controller", func(r *brokerRun) { r.endureDeath(r.kafka.Controller(), func() {}) }},
	{"kill-follower", killFollower},
	{"kill-all-brokers", func(r *brokerRun) { r.kafka.Restart() }},
	{"unclean-election", uncleanElection},
}

// endureDeath kills a node, calls meanwhile at once, and starts the node again when the load has flowed without it.
func (r *brokerRun) endureDeath(id int32, meanwhile func()) {
	r.tb.Helper()
	r.kill(id)
	meanwhile()
	r.awaitFlow()
	r.kafka.Node(id).Start()
}

func (r *brokerRun) kill(id int32) {
	r.tb.Helper()
	r.logf("  node %d is killed", id)
	r.kafka.Node(id).Kill()
}

// killPartitionLeader has the absent readers come back while the dead broker is still listed as the leader.
func killPartitionLeader(r *brokerRun) {
	leader, _ := r.kafka.Replicas(r.fragile.Name, 0)
	r.eachReader((*reader).leave)
	r.endureDeath(leader, func() { r.eachReader((*reader).comeBack) })
}

// freezePartitionLeader is what a host's loss of power looks like: the broker's connections stay open, and silent.
func freezePartitionLeader(r *brokerRun) {
	leader, _ := r.kafka.Replicas(r.fragile.Name, 0)
	r.logf("  node %d is frozen", leader)
	r.kafka.Node(leader).Pause()
	r.awaitFlow()
	r.kafka.Node(leader).Resume()
}

// killFollower kills the broker that follows in the fragile topics. It may well lead a partition of another.
func killFollower(r *brokerRun) {
	_, followers := r.kafka.Replicas(r.fragile.Name, 0)
	r.endureDeath(followers[0], func() {})
}

// uncleanElection cuts the fragile topics back behind every reader's position. When the absent readers come back, the
// first partition has regrown past their position, and the last has not. The others get the steady load throughout.
func uncleanElection(r *brokerRun) {
	regrown, short := topicPartition{r.fragile, 0}, topicPartition{r.fragile, r.fragile.Partitions - 1}
	leader, followers := r.kafka.Replicas(r.fragile.Name, 0)
	common := r.fragile.Ends()
	r.kill(followers[0])
	r.kafka.AwaitSettled()

	// All that follows is doomed. The readers commit some, read more, and the absent ones never see the rest.
	r.load.send(short, 50)
	r.awaitFlow()
	now := r.rounds[len(r.rounds)-1]
	now.uncut = entriesOf(r.fragile)
	r.eachReader((*reader).leave)
	r.load.flow(false, short)
	r.load.send(short, 10)
	r.load.awaitConfirmed()
	before := r.fragile.Ends()
	r.kill(leader)
	now.cutAt = r.load.next()

	r.load.send(regrown, int(before[regrown.partition]-common[regrown.partition])+1)
	r.kafka.Node(followers[0]).Start()
	r.kafka.ElectUnclean()
	r.load.awaitConfirmed()
	after := r.fragile.Ends()
	r.logf("  the fragile topic's ends were %v, and are %v", before, after)
	if after[regrown.partition] <= before[regrown.partition] || after[short.partition] >= before[short.partition]-50 {
		r.tb.Fatal("the election has not left one log longer and one shorter than the readers' positions")
	}
	r.eachReader((*reader).comeBack)
	r.awaitFlow()
	r.kafka.Node(leader).Start()
}

func (r *brokerRun) eachReader(do func(*reader)) {
	r.tb.Helper()
	for _, reader := range r.readers {
		do(reader)
	}
}
