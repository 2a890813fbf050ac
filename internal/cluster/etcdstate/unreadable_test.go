package etcdstate

import (
	"errors"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encoded(m proto.Message) string { return string(must(Encode(m))) }

var newer = string(must(proto.Marshal(&privatepb.Stored{Version: version + 1})))

// put writes a value as an operator would, and returns the first snapshot that has it.
func (f *fixture) put(key, value string) *Snapshot {
	revision := must(f.client.Put(f.ctx, f.prefix+key, value)).Header.Revision
	return f.await(func(s *Snapshot) bool { return s.Revision >= revision })
}

func TestAnUnreadableKeyFreezesOneTopology(t *testing.T) {
	good := submission("t")
	topology := func(edit func(*privatepb.Topology)) string {
		m := proto.CloneOf(good.Topology)
		edit(m)
		return encoded(m)
	}
	assignment := func(edit func(*topov1.Assignment)) string {
		m := proto.CloneOf(good.Assignment)
		edit(m)
		return encoded(m)
	}
	whole := encoded(good.Topology)
	anywhere := []string{"", "not protobuf", whole[:len(whole)/2], newer}
	wrong := []string{whole[:2], encoded(&topov1.Host{Id: "d", Address: "h:1"})}
	for dir, values := range map[string][]string{
		topologiesDir: append(wrong[:2:2], encoded(submission("other").Topology), encoded(good.Assignment),
			topology(func(m *privatepb.Topology) { m.Deployment = "../up" }),
			topology(func(m *privatepb.Topology) { m.Graph.Components[0].Tasks = math.MaxUint32 }),
			topology(func(m *privatepb.Topology) { m.Tasks = map[string]uint32{"c": math.MaxUint32} }),
			topology(func(m *privatepb.Topology) { m.Program = &topov1.Program{Args: []string{"secret\x00"}} })),
		assignmentDir: append(wrong[:2:2], whole,
			assignment(func(m *topov1.Assignment) { m.Tasks["c"].Workers[0] = 1 }),
			assignment(func(m *topov1.Assignment) { m.Retire = &topov1.Drain{} }),
			assignment(func(m *topov1.Assignment) { m.Next = good.Assignment }),
			assignment(func(m *topov1.Assignment) { m.Blueprint = nil }),
			assignment(func(m *topov1.Assignment) { m.Deployment = "another" })),
		historiesDir: append(wrong[:2:2], encoded(&topov1.History{Deployment: "d", Revisions: []*topov1.Revision{{Number: 1}}})),
		pinsDir:      {encoded(&privatepb.Pins{Epoch: math.MaxUint64})},
	} {
		for _, value := range append(values, anywhere...) {
			for _, seenWhole := range []bool{true, false} {
				snap := NewSnapshot()
				for _, c := range []Change{good, submission("u")} {
					for d, m := range map[string]proto.Message{topologiesDir: c.Topology, assignmentDir: c.Assignment, pinsDir: c.Pins} {
						if seenWhole || d+c.Name != dir+"t" {
							snap.apply(entry{key: d + c.Name, value: []byte(encoded(m)), modified: 1})
						}
					}
				}
				snap.apply(entry{key: dir + "t", value: []byte(value), modified: 2})
				err := snap.CheckReadable("t")
				if err == nil || !strings.Contains(err.Error(), dir+"t") || strings.Contains(err.Error(), "secret") ||
					strings.Contains(err.Error(), "Upgrade") != (value == newer) {
					t.Errorf("%q at %st gives the error %v", value, dir, err)
				}
				if !snap.Frozen("t") || snap.Topologies["t"].GetDeployment() != "d" || snap.Frozen("u") || snap.Assignment("u") == nil {
					t.Errorf("with %q at %st, want t frozen and listed, and u as it was: %+v", value, dir, snap)
				}
				if seenWhole && snap.Assignments["t"] == nil {
					t.Errorf("with %q at %st, the room of t is free", value, dir)
				}
				snap.apply(entry{key: dir + "t", deleted: true, modified: 3})
				if snap.Frozen("t") || (snap.Topologies["t"] == nil) != (dir == topologiesDir) {
					t.Errorf("after the deletion of %st: %+v", dir, snap)
				}
			}
		}
	}
}

func TestAStrayKeyChangesNothing(t *testing.T) {
	snap := NewSnapshot()
	for _, key := range []string{
		"", "notes", "topologies", "topologies/", "topologies/a/b", "topologies/a b", "pins/../x", "hosts/", "cordons/a/b",
		"cluster/x", "leader/x", "workers/x", "later/x", "retired/x",
	} {
		for _, value := range []string{"text", encoded(&topov1.Leader{Id: "x", Address: "x:1"})} {
			snap.apply(entry{key: key, value: []byte(value), modified: 1, lease: 1})
			if len(snap.Topologies)+len(snap.Pins)+len(snap.Hosts)+len(snap.Cordons)+len(snap.Notices) > 0 ||
				snap.Cluster != nil || snap.Leader != nil {
				t.Fatalf("after %q at %q: %+v", value, key, snap)
			}
		}
	}
}

func TestADaemonOfANewerFormatIsAlive(t *testing.T) {
	snap := NewSnapshot()
	for _, key := range []string{hostsDir + "h", nimbusesDir + "n", leaderKey} {
		snap.apply(entry{key: key, value: []byte(newer), modified: 1, lease: 1})
	}
	if snap.Hosts["h"] == nil || snap.Leader == nil || !snap.hasNewerNimbus() || len(snap.NimbusAddresses()) > 0 {
		t.Errorf("got %+v", snap)
	}
}

func testUnreadable(t *testing.T, f *fixture) {
	term := f.campaign(f.ctx, "n")()
	f.commit(term, NewSnapshot(), submission("t"))
	f.put(assignmentDir+"t", "garbage")
	f.put(historiesDir+"never-run", newer)

	snap := must(f.Read(f.ctx)) // as a daemon that starts now
	if !snap.Frozen("t") || snap.Assignment("t").GetEpoch() != 1 || snap.Topologies["never-run"] == nil {
		t.Errorf("want both listed, and the last assignment of t: %+v", snap)
	}
	if _, err := term.Commit(f.ctx, snap, submission("t")); !errors.As(err, new(*UnreadableError)) {
		t.Errorf("a frozen topology was changed: %v", err)
	}
	for _, name := range []string{"t", "never-run"} {
		dying := proto.CloneOf(snap.Topologies[name])
		dying.Kill = &topov1.Drain{}
		snap = f.commit(term, snap, Change{Name: name, Topology: dying})
		if snap.Frozen(name) {
			t.Errorf("the kill of %s is not seen", name)
		}
		snap = f.commit(term, snap, Change{Name: name, Killed: &topov1.KillOutcome{}})
	}
	if len(snap.Topologies)+len(snap.Unreadable) > 0 {
		t.Errorf("the kills left %+v", snap)
	}
}

func testRepairs(t *testing.T, f *fixture) {
	f.group.Go(func() { _ = f.mirror.Register(f.ctx, quiet, &topov1.Host{Id: "h", Address: "h:1"}, nil, func() {}) })
	f.group.Go(func() { _ = f.mirror.RegisterNimbus(f.ctx, quiet, &topov1.Leader{Id: "n", Address: "n:1"}) })
	nextTerm := f.campaign(f.ctx, "n")
	nextTerm()
	id := f.await(func(s *Snapshot) bool { return s.Hosts["h"] != nil && s.Nimbuses["n"] != nil }).Cluster.GetId()

	for _, value := range []string{"garbage", newer} {
		f.put(hostsDir+"h", value)
		f.put(nimbusesDir+"n", value)
		f.put(leaderKey, value)
		if err := nextTerm().RepairCluster(f.ctx, f.put(clusterKey, value)); err != nil {
			t.Fatal(err)
		}
		snap := f.await(func(s *Snapshot) bool { return len(s.Unreadable) == 0 })
		if snap.HostLease("h") == 0 || snap.LeaderLease() == 0 || snap.Nimbuses["n"] == nil || snap.Cluster.GetId() != id {
			t.Errorf("after %q: %+v", value, snap)
		}
	}
}
