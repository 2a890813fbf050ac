//go:build services

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	save "go.etcd.io/etcd/client/v3/snapshot"
	"go.uber.org/zap"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/testkit/testserver"
)

// backUp is the `etcdctl snapshot save` of docs/cluster/operations.md, by the function that etcdctl calls.
func (v *vault) backUp() string {
	file := filepath.Join(v.root, "backup.db")
	must(save.SaveWithVersion(v.t.Context(), zap.NewNop(), clientv3.Config{
		Endpoints: []string{v.members[0].ListenClientUrls[0].String()}, Logger: zap.NewNop(),
		TLS: must(pki.EtcdTLS(v.certs("etcd-127.0.0.1"))),
	}, file))
	return file
}

// restore is that page's `etcdutl snapshot restore` on each member, after the loss of all their disks.
func (v *vault) restore(file string) {
	for _, m := range v.members {
		must(0, os.RemoveAll(m.Dir))
		out, err := exec.Command("go", "-C", "../../internal/test", "tool", "etcdutl", "snapshot", "restore", file,
			"--name", m.Name, "--data-dir", m.Dir, "--initial-cluster", m.InitialCluster,
			"--initial-advertise-peer-urls", m.AdvertisePeerUrls[0].String(),
			"--bump-revision", "1000000000", "--mark-compacted").CombinedOutput()
		if err != nil {
			v.t.Fatalf("etcdutl: %v\n%s", err, out)
		}
	}
}

func TestRestoreOfEtcdUnderRunningTopologies(t *testing.T) {
	t.Parallel()
	v, probes := newVaultOf(t, 3), testserver.FreeAddr(t)
	for _, d := range []*daemon{v.start("nimbus-n", "--health", probes), v.start("supervisor-a"), v.start("supervisor-b")} {
		d.await()
	}
	steady, killed := v.submit("steady", "flow", "--workers", "2"), v.submit("killed", "flow")
	v.submit("changed", "flow")
	backup := v.backUp()
	v.ok("rebalance", "changed", "--workers", "2", "--tasks", "sink=3")
	v.ok("upgrade", "changed", "--watch", "1ms", "--env", "EDITION=2")
	changed := v.status("changed")
	v.ok("kill", "killed")
	later := v.submit("later", "flow")

	v.stopEtcd()
	awaitProbe(t, probes, "/readyz", http.StatusServiceUnavailable)
	awaitFlow(t, steady)
	v.restore(backup)
	v.startEtcd()
	awaitProbe(t, probes, "/readyz", http.StatusOK)

	// With no restart of any daemon, the cluster becomes what the backup says.
	v.await("killed", "the topology that was killed since runs again", allRunning)
	awaitFlow(t, killed)
	eventually(t, "the topology that was submitted since has stopped", func() bool { return !alive(later.Workers[0]) })
	if seen(later) == 0 {
		t.Error("its durable folder is gone")
	}
	back := v.await("changed", "the topology that was changed since is as it was", func(s view.Status) bool {
		return allRunning(s) && len(s.Workers) == 1 && !slices.ContainsFunc(changed.Workers, alive)
	})
	awaitFlow(t, back)
	env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", back.Workers[0].PID))
	if os.Geteuid() == 0 && (err != nil || bytes.Contains(env, []byte("EDITION"))) { // a worker shows it only to root
		t.Error("it still runs the upgrade")
	}
	now := v.await("steady", "the unchanged topology is whole", allRunning)
	if !slices.EqualFunc(now.Workers, steady.Workers, func(a, b view.Worker) bool { return a.PID == b.PID }) {
		t.Errorf("its workers were restarted:\n%s", now.Table())
	}
	awaitFlow(t, steady)

	// It takes changes again, and etcd's access control came back with the data.
	awaitFlow(t, v.submit("later", "flow"))
	refusal := v.as("supervisor-a").fails(1, "secure-etcd", "--etcd", v.etcd())
	if !strings.Contains(refusal, "permission denied") {
		t.Errorf("a supervisor is told: %s", refusal)
	}
}
