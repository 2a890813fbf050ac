//go:build services

package main

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/testserver"
)

// awaitMetrics scrapes an address until it gives lines that match all of the patterns.
func awaitMetrics(t *testing.T, address string, patterns ...string) {
	t.Helper()
	eventually(t, address+" gives "+strings.Join(patterns, " and "), func() bool {
		reply, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		return !slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile("(?m)^" + p).Match(text) })
	})
}

func TestMetricsFollowTasksAndOutliveTheLeaderAndEtcd(t *testing.T) {
	t.Parallel()
	const (
		sink  = `{topology="watched",component="sink",task="0"`
		flows = `topo_task_acked_total` + sink + `} [1-9]`
	)
	etcd, first, second := testserver.StartEtcd(t), testserver.FreeAddr(t), testserver.FreeAddr(t)
	c := newCluster(t, etcd.Addr(), "--metrics", first)
	launch(t, append([]string{"nimbus", "--dir", filepath.Join(c.root, "standby"), "--listen", "127.0.0.1:0", patient,
		"--metrics", second}, c.etcd...)...).await()
	c.launchSupervisor("a").await()
	killOnFailure(t, c.submit("watched", "flow", "--workers", "2"))
	awaitMetrics(t, first, flows, `topo_task_info`+sink+`,worker="1"`)

	s := c.await("watched", "tuples flow", func(s view.Status) bool {
		return s.Diagnosis[0].Cause == "healthy" && s.Edges[0].Rate > 0 && s.Components[1].Load.ExecuteP99 > 0
	})
	mustSay(t, s.Table(), "Diagnosis:\n  it keeps up with its sources", "EXECUTE P50/P99")

	c.ok("rebalance", "watched", "--workers", "1")
	awaitMetrics(t, first, flows, `topo_task_info`+sink+`,worker="0"`)
	c.ok("deactivate", "watched")
	mustSay(t, c.ok("status", "watched", "-o", "json"), `"diagnosis": [`)
	awaitMetrics(t, second, flows, `topo_diagnosis{topology="watched",cause="inactive"`)

	c.leader.stop(syscall.SIGKILL)
	etcd.Kill()
	awaitMetrics(t, second, flows, `topo_worker_up{topology="watched",worker="0"} 1`)
	etcd.Start() // for the supervisor to leave by
}

func TestAStandaloneProgramServesMetricsWhereTheEnvironmentSays(t *testing.T) {
	t.Parallel()
	address := testserver.FreeAddr(t)
	cmd := exec.CommandContext(t.Context(), probe(t), "flow")
	cmd.Dir, cmd.Env = t.TempDir(), []string{"TOPO_METRICS=" + address}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the context's end kills it
	awaitMetrics(t, address, `topo_task_acked_total{topology="probe",component="sink",task="0"} [1-9]`)
}
