package testserver

import (
	"context"
	"path/filepath"
	"testing"
)

// EtcdAddr is the client address of the shared etcd.
const EtcdAddr = "127.0.0.1:12379"

const (
	etcdModule  = "go.etcd.io/etcd/server/v3"
	etcdVersion = "v3.7.4"
)

// StartEtcd starts a private etcd of one member.
func StartEtcd(t testing.TB) *Server {
	t.Helper()
	return startPrivate(t, etcdKind)
}

// EtcdProgram returns the path of etcd, for a test that lays out a cluster of its own.
func EtcdProgram(t testing.TB) string {
	t.Helper()
	dir, err := buildEtcd(t.Context())
	check(t, err)
	return filepath.Join(dir, "etcd")
}

var etcdKind = &kind{
	name:  "etcd",
	ports: []int{12379, 12380}, // clients, peers
	fetch: buildEtcd,
	command: func(in *instance) []string {
		clients, peers := "http://"+loopback(in.ports[0]), "http://"+loopback(in.ports[1])
		return []string{
			filepath.Join(in.program, "etcd"), "--data-dir=data", "--log-level=warn",
			"--listen-client-urls=" + clients, "--advertise-client-urls=" + clients,
			"--listen-peer-urls=" + peers, "--initial-advertise-peer-urls=" + peers, "--initial-cluster=default=" + peers,
		}
	},
	probe: probeHTTP("/health"), // which makes a linearizable read
}

// buildEtcd builds in Topo's module, which requires the server for `topo dev`, so most of it is compiled already.
func buildEtcd(ctx context.Context) (string, error) {
	return cached(ctx, "etcd", etcdVersion, func(dir string) error {
		return runIn(ctx, ".", "go", "build", "-ldflags=-s", "-o", filepath.Join(dir, "etcd"), etcdModule)
	})
}
