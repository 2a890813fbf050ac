//go:build services && linux

package chaos

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// A promise is what a fault may do to a running topology. Under each, no record is lost.
type promise int

const (
	// undisturbed: the same processes run afterwards, and no record is repeated.
	undisturbed promise = iota
	// handsOver: workers are replaced, and no record is repeated.
	handsOver
	// recovers: workers may be replaced, and records in flight may be repeated.
	recovers
	// failsOver: likewise, and one host's workers may be moved. Under every other promise, that is a false failover.
	failsOver
)

// A fault breaks something, checks what must hold while it is broken, and repairs it.
type fault struct {
	name    string
	promise promise
	do      func(*run)
}

func (f fault) String() string { return f.name }

const (
	// pastLeases is over the life of a lease in etcd together with nimbus's wait for the host that had it.
	pastLeases = 12 * time.Second
	// pastCaution is over the time for which a nimbus moves nothing when it has newly reached etcd.
	pastCaution = 18 * time.Second
)

var faults = []fault{
	{"kill-worker", recovers, func(r *run) { r.signal(r.victim(), syscall.SIGKILL) }},
	{"kill-laden-worker", recovers, killLadenWorker},
	{"freeze-worker", recovers, freezeWorker},

	{"restart-supervisor", undisturbed, func(r *run) { r.victim().host.kill()() }},
	{"kill-supervisor", failsOver, func(r *run) { r.endure(r.victim().host.kill()) }},
	{"freeze-supervisor", failsOver, func(r *run) { r.endure(r.victim().host.freeze()) }},

	{"kill-leader", undisturbed, func(r *run) { r.awaitElection(r.leader().kill()) }},
	{"freeze-leader", undisturbed, func(r *run) { r.awaitElection(r.leader().freeze()) }},
	{"cut-leader", undisturbed, func(r *run) { r.awaitElection(r.network.Isolate(r.leader().Machine)) }},

	{"kill-etcd-leader", undisturbed, func(r *run) { r.endure(r.etcdLeader().kill()) }},
	{"freeze-etcd-leader", undisturbed, func(r *run) { r.endure(r.etcdLeader().freeze()) }},
	{"cut-etcd-leader", undisturbed, func(r *run) { r.endure(r.network.Isolate(r.etcdLeader().Machine)) }},
	{"kill-all-etcd", undisturbed, func(r *run) { r.blackOut(all(r.etcd, (*node).kill)) }},
	{"freeze-all-etcd", undisturbed, func(r *run) { r.blackOut(all(r.etcd, (*node).freeze)) }},
	{"kill-all-nimbuses", undisturbed, func(r *run) { r.blackOut(all(r.nimbuses, (*node).kill)) }},
	{"kill-worker-in-the-dark", recovers, killWorkerInTheDark},

	{"stutter-host", undisturbed, stutterHost},
	{"blip-host", undisturbed, blipHost},
	{"blip-host-from-control", undisturbed, blipHostFromControl},

	{"cut-host", failsOver, cutHost},
	{"cut-host-from-control", failsOver, cutHostFromControl},
	{"cut-between-hosts", recovers, cutBetweenHosts},
	{"freeze-host", failsOver, freezeHost},
	{"lose-host", failsOver, loseHost},
	{"crash-host", failsOver, crashHost},
	{"lose-etcd-follower-and-host", failsOver, func(r *run) { r.loseHostBeside(r.etcdFollower()) }},
	{"lose-etcd-leader-and-host", failsOver, func(r *run) { r.loseHostBeside(r.etcdLeader()) }},
	{"lose-leader-and-host", failsOver, loseLeaderAndHost},

	{"rebalance", handsOver, rebalance},
	{"drain-host", handsOver, drainHost},
	{"upgrade", handsOver, upgrade},
	{"roll-back", handsOver, rollBack},
	{"kill-leader-in-upgrade", handsOver, killLeaderInUpgrade},
	{"kill-worker-in-rebalance", recovers, killWorkerInRebalance},
	{"failing-upgrade", recovers, failingUpgrade},
}

// endure leaves something broken until the leases have run out, sees that the load flows, and repairs it.
func (r *run) endure(repair func()) {
	r.tb.Helper()
	r.pause(pastLeases, pastLeases+2*time.Second)
	r.awaitFlow()
	repair()
}

// blackOut endures the loss of the control plane, and then gives that time to move workers, which it must not.
func (r *run) blackOut(repair func()) {
	r.tb.Helper()
	r.endure(repair)
	await(r.tb, "the control plane to return", r.controlHealth)
	time.Sleep(pastCaution)
}

// awaitElection waits until another nimbus takes changes, sees that the load flows, and brings back the old leader.
func (r *run) awaitElection(repair func()) {
	r.tb.Helper()
	r.topo("activate", topologyName)
	r.awaitFlow()
	repair()
}

// all breaks each of the nodes.
func all(nodes []*node, how func(*node) (repair func())) (repair func()) {
	var fixes []func()
	for _, n := range nodes {
		fixes = append(fixes, how(n))
	}
	return func() {
		for _, repair := range fixes {
			repair()
		}
	}
}

// signal signals a worker, if it still runs.
func (r *run) signal(w worker, sig syscall.Signal) {
	r.tb.Helper()
	if slices.Contains(w.host.workers(), w.pid) {
		check(r.tb, syscall.Kill(w.pid, sig))
	}
}

// killLadenWorker holds up a worker's writes first, through more than one commit, so that it dies with many tuples in
// hand. An ack or a commit that comes too early then loses records for certain.
func killLadenWorker(r *run) {
	w := r.victim()
	defer w.host.toHBase.Stall()()
	before := spout(r.status()).Emitted
	r.pause(2*time.Second, 3*time.Second)
	await(r.tb, "tuples to pile up", func() error {
		if n := spout(r.status()).Emitted - before; n < 600 {
			return fmt.Errorf("only %d have been emitted", n)
		}
		return nil
	})
	r.signal(w, syscall.SIGKILL)
}

// freezeWorker thaws the worker when its peers have given up on it. Its supervisor may have too, and killed it.
func freezeWorker(r *run) {
	w := r.victim()
	r.signal(w, syscall.SIGSTOP)
	r.pause(8*time.Second, 28*time.Second)
	r.signal(w, syscall.SIGCONT)
}

// killWorkerInTheDark has a supervisor restart a worker with neither etcd nor nimbus.
func killWorkerInTheDark(r *run) {
	defer all(slices.Concat(r.etcd, r.nimbuses), (*node).kill)()
	r.pause(0, pastLeases)
	r.signal(r.victim(), syscall.SIGKILL)
	r.awaitFlow()
}

// stutterHost starves a machine of CPU: twice, all of its processes stand still for longer than a dead host is waited for.
func stutterHost(r *run) {
	host := r.victim().host
	for range 2 {
		host.Signal(syscall.SIGSTOP)
		r.pause(3300*time.Millisecond, 3800*time.Millisecond)
		host.Signal(syscall.SIGCONT)
		time.Sleep(time.Second)
	}
}

// blipHost drops all of a machine's packets for a moment, as a switch does while it reconverges.
func blipHost(r *run) {
	defer r.network.Isolate(r.victim().host.Machine)()
	r.pause(time.Second, 1500*time.Millisecond)
}

// blipHostFromControl makes a host look dead to etcd and nimbus for longer than a dead host is waited for, while its
// peers still reach it.
func blipHostFromControl(r *run) {
	defer r.network.Cut(r.victim().host.Machine, machines(r.etcd, r.nimbuses)...)()
	r.pause(3500*time.Millisecond, 4*time.Second)
}

// cutHost cuts a host from etcd, the nimbuses and the other hosts. Its workers run on, and still reach Kafka and
// HBase. So the load must flow twice: when they have been replaced, and after they have had time to fight back.
func cutHost(r *run) {
	defer r.network.Isolate(r.victim().host.Machine)()
	r.awaitFlow()
	r.pause(3*time.Second, 5*time.Second)
	r.awaitFlow()
}

// cutHostFromControl leaves the host's workers within reach of their peers, and of their replacements.
func cutHostFromControl(r *run) {
	r.endure(r.network.Cut(r.victim().host.Machine, machines(r.etcd, r.nimbuses)...))
}

// cutBetweenHosts parts a host from the other hosts alone. Nimbus sees nothing amiss, and the load waits for the repair.
func cutBetweenHosts(r *run) {
	host := r.victim().host
	others := slices.DeleteFunc(slices.Clone(r.hosts), func(n *node) bool { return n == host })
	defer r.network.Cut(host.Machine, machines(others)...)()
	r.pause(time.Second, pastLeases+5*time.Second)
}

// freezeHost pauses a whole machine. Its workers wake beside their replacements, with old tuples and offsets in hand.
func freezeHost(r *run) {
	host := r.victim().host
	host.Signal(syscall.SIGSTOP)
	r.awaitFlow()
	host.Signal(syscall.SIGCONT)
}

func loseHost(r *run) {
	defer r.lose(r.victim().host)()
	r.awaitFlow()
}

// crashHost kills every process of a machine, whose kernel then refuses connections.
func crashHost(r *run) {
	host := r.victim().host
	host.destroy()
	defer host.start()
	r.awaitFlow()
}

// loseHostBeside silences a member of etcd together with a host, as if the two shared a machine.
func (r *run) loseHostBeside(member *node) {
	defer r.network.Isolate(member.Machine)()
	loseHost(r)
}

// loseLeaderAndHost leaves the failover to a nimbus that was not given the binary by the submitter.
func loseLeaderAndHost(r *run) {
	defer r.lose(r.leader())()
	loseHost(r)
}
