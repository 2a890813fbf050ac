package supervisor_test

// The model of the control plane, which docs/internals/chaos.md describes. This file has its clock and its etcd.

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/testkit/testserver/memetcd"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run only this seed of the model, and print its log")
	firstSeed = flag.Uint64("from", 1, "the model's first seed")
	seeds     = flag.Uint64("seeds", 40, "how many seeds of the model to run")
)

const (
	tick = 500 * time.Millisecond
	// Users and faults are at work for unrest. The cluster then has timeToRest to do all that is left.
	unrest     = 4 * time.Minute
	timeToRest = 20 * time.Minute
	etcdPrefix = etcdstate.DefaultPrefix + "/"
)

func TestModel(t *testing.T) {
	first, count := *firstSeed, *seeds
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			synctest.Test(t, func(t *testing.T) {
				m := newModel(t, seed, dir)
				defer m.stop()
				m.play()
			})
		})
	}
}

type model struct {
	*rand.Rand
	t     *testing.T
	seed  uint64
	dir   string
	began time.Time
	log   strings.Builder

	etcd   *clientv3.Client
	store  *etcdstate.Store
	snaps  []*etcdstate.Snapshot // one for each revision
	leases etcdstate.Lease       // the last that was granted
	agenda []appointment

	nimbuses []*modelNimbus
	hosts    []*modelHost
	idle     map[string]bool // by topology, that its source has nothing
	serial   int             // for deployments and arguments

	ledger
}

type appointment struct {
	at time.Time
	do func()
}

func newModel(t *testing.T, seed uint64, dir string) *model {
	m := &model{
		Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seed: seed, dir: dir, began: time.Now(),
		etcd: memetcd.NewClient(t.Context()), idle: map[string]bool{}, ledger: newLedger(),
	}
	m.store = etcdstate.New(m.etcd, "")
	m.wrote()
	for _, id := range []string{"n1", "n2"} {
		m.nimbuses = append(m.nimbuses, &modelNimbus{m: m, id: id})
	}
	for i := range 2 + m.IntN(3) {
		m.hosts = append(m.hosts, m.newHost(fmt.Sprint("h", i)))
	}
	return m
}

func (m *model) play() {
	busy, faulty := 0.02+0.15*m.Float64(), 0.05*float64(m.IntN(3))*m.Float64()
	for time.Since(m.began) < unrest {
		if m.chance(busy) {
			m.command()
		}
		if m.chance(faulty) {
			m.fault()
		}
		m.step()
	}
	m.note("the unrest is over, and every source has input")
	clear(m.idle)
	for calm := time.Now(); time.Since(calm) < 10*time.Second; m.step() {
		if why := m.restless(); why != "" {
			calm = time.Now()
			if time.Since(m.began) > unrest+timeToRest {
				m.fail("no rest", "%s", why)
			}
		}
	}
	m.checkRest()
}

// step lets one tick pass, in which every daemon has a turn.
func (m *model) step() {
	time.Sleep(tick)
	synctest.Wait()
	for {
		i := slices.IndexFunc(m.agenda, func(a appointment) bool { return !a.at.After(time.Now()) })
		if i < 0 {
			break
		}
		due := m.agenda[i]
		m.agenda = slices.Delete(m.agenda, i, i+1)
		due.do()
	}
	for _, i := range m.Perm(len(m.hosts) + len(m.nimbuses)) {
		if i < len(m.hosts) {
			m.hosts[i].step()
		} else {
			m.nimbuses[i-len(m.hosts)].step()
		}
	}
	m.checkProcesses()
}

func (m *model) stop() {
	for _, h := range m.hosts {
		h.powerOff()
	}
	if m.t.Failed() || *onlySeed != 0 {
		m.t.Logf("the log:\n%s", &m.log)
	}
}

func (m *model) after(d time.Duration, do func()) {
	m.agenda = append(m.agenda, appointment{time.Now().Add(d), do})
}

// send has a write reach etcd: most at once, and some after others that were sent later.
func (m *model) send(write func()) {
	if m.chance(0.7) {
		write()
	} else {
		m.after(m.between(0, 2*time.Second), write)
	}
}

func (m *model) chance(p float64) bool { return m.Float64() < p }

func (m *model) between(least, most time.Duration) time.Duration {
	return least + time.Duration(m.Int64N(int64(most-least)))
}

func oneOf[T any](m *model, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m *model) note(format string, args ...any) {
	fmt.Fprintf(&m.log, "%6.1f %s\n", time.Since(m.began).Seconds(), fmt.Sprintf(format, args...))
}

func (m *model) fail(kind, format string, args ...any) {
	m.t.Helper()
	m.t.Fatalf("FOUND %s: %s\nTo repeat it: make model SEED=%d", kind, fmt.Sprintf(format, args...), m.seed)
}

// truth is the cluster as it is now.
func (m *model) truth() *etcdstate.Snapshot { return m.snaps[len(m.snaps)-1] }

// wrote takes the snapshot of a write, and checks what that has changed.
func (m *model) wrote() {
	snap, err := m.store.Read(m.t.Context())
	check(m.t, err)
	if m.snaps = append(m.snaps, snap); len(m.snaps) > 1 {
		m.checkWrite(m.snaps[len(m.snaps)-2], snap)
	}
}

// tamper writes to etcd as no nimbus would: for a lease, or by hand.
func (m *model) tamper(op clientv3.Op) {
	_, err := m.etcd.Txn(m.t.Context()).Then(op).Commit()
	check(m.t, err)
	m.wrote()
}

// view is a daemon's mirror of etcd.
type view struct {
	seen       int // in snaps
	stuckUntil time.Time
}

// look returns a snapshot that is no older than the last, but often not the newest.
func (m *model) look(v *view) *etcdstate.Snapshot {
	switch behind := len(m.snaps) - 1 - v.seen; {
	case time.Now().Before(v.stuckUntil):
	case m.chance(0.7):
		v.seen += behind
	default:
		v.seen += m.IntN(behind + 1)
	}
	return m.snaps[v.seen]
}
