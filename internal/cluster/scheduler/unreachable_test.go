package scheduler

import (
	"slices"
	"strings"
	"testing"
)

func (w *world) silence(hosts ...string) {
	w.Snapshot = w.WithUnreachable(func(host string) bool { return slices.Contains(hosts, host) })
}

func TestUnreachableHostKeepsItsWorkersAndGetsNoNewOnes(t *testing.T) {
	w := running(t, free("x", 4))
	w.silence("b", "c")
	w.step(0)
	w.Topologies["u"] = topologyOf("u", 3, onEachHost("in", 1), onHost("one", 1), free("x", 4))
	w.settle()
	if hosts := w.Assignments["u"].GetHosts(); slices.ContainsFunc(hosts, w.Unreachable) {
		t.Errorf("it runs on %v", hosts)
	}
	w.silence("a", "b", "c")
	w.Topologies["v"] = topologyOf("v", 1, free("x", 1))
	if why := w.step(0).Blocked["v"]; !strings.Contains(why, "does not answer nimbus (c at") {
		t.Errorf("the reason is %q", why)
	}
	w.silence()
	w.settle()
	if hosts := taskHosts(w.Assignments["u"], "in"); len(hosts) != 3 {
		t.Errorf("its once-per-host tasks are on %v", hosts)
	}
}

func TestFailoverUsesAnUnreachableHostOnlyIfItMustAndIsThereAlready(t *testing.T) {
	for want, silent := range map[string][]string{"c": {"b"}, "b": {"b", "c"}} {
		w := running(t, free("x", 4))
		w.silence(silent...)
		delete(w.Hosts, "a")
		w.settle()
		if hosts := slices.Compact(slices.Clone(w.Assignments["t"].GetHosts())); !slices.Equal(hosts, []string{want}) {
			t.Errorf("with %v unreachable, it runs on %v", silent, hosts)
		}
	}
}

func TestOnlyAFailoverDoesNotWaitForANewHost(t *testing.T) {
	w := running(t, free("x", 4))
	w.Topologies["u"] = topologyOf("u", 1, free("x", 1))
	delete(w.Hosts, "a")
	changes := NextAmid(w.Snapshot, w.now, nil, []string{"c"}).Changes
	if len(changes) != 1 || changes[0].Name != "t" || slices.Contains(changes[0].Assignment.GetHosts(), "c") {
		t.Errorf("got %v", changes)
	}
}

func TestAnEpochThatIsPinnedToAnUnreachableHostIsFound(t *testing.T) {
	w := running(t, onHost("in", 1), free("x", 4))
	pinned := taskHosts(w.Assignments["t"], "in")[0]
	for _, host := range []string{"a", "b", "c"} {
		w.silence(host)
		plan, err := Preview(w.Snapshot, w.Topologies["t"], w.Pins["t"])
		if err != nil {
			t.Fatal(err)
		}
		if err := CheckReachable(w.Snapshot, plan); (err != nil) != (host == pinned) {
			t.Errorf("with %s unreachable and the spout on %s: %v", host, pinned, err)
		}
	}
}
