//go:build services && linux

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
)

const etcdPort, etcdPeerPort, etcdMetricsPort = "2379", "2380", "2381"

// startEtcd runs the members with etcd's own time-outs. No fault loses what the kernel has been given, so they need
// not wait for the disk.
func (c *cluster) startEtcd() {
	for _, n := range c.etcd {
		clientURL, peerURL := "https://"+n.IP+":"+etcdPort, "https://"+n.IP+":"+etcdPeerPort
		server, peer := c.certs("etcd", n.IP)+"/server.pem", c.certs("etcd", n.IP)+"/peer.pem"
		n.argv = []string{
			testserver.EtcdProgram(c.tb), "--name=" + n.Name, "--data-dir=disk", "--log-level=error", "--unsafe-no-fsync",
			"--listen-client-urls=" + clientURL, "--advertise-client-urls=" + clientURL,
			"--listen-peer-urls=" + peerURL, "--initial-advertise-peer-urls=" + peerURL,
			"--initial-cluster=" + list(c.etcd, "{name}=https://{ip}:"+etcdPeerPort),
			"--cert-file=" + server, "--key-file=" + server, "--peer-cert-file=" + peer, "--peer-key-file=" + peer,
			"--client-cert-auth", "--trusted-ca-file=" + c.certs("etcd", n.IP) + "/etcd-ca.pem",
			"--peer-client-cert-auth", "--peer-trusted-ca-file=" + c.certs("etcd", n.IP) + "/peer-ca.pem",
			"--listen-metrics-urls=http://" + n.IP + ":" + etcdMetricsPort,
		}
		n.start()
	}
}

// etcdHealth returns nil if every member can make a linearizable read.
func (c *cluster) etcdHealth() error {
	for _, n := range c.etcd {
		if _, err := c.askEtcd(n, "/health"); err != nil {
			return err
		}
	}
	return nil
}

// etcdLeader returns the member that leads the others.
func (c *cluster) etcdLeader() (leader *node) {
	c.tb.Helper()
	await(c.tb, "etcd's leader", func() error {
		for _, leader = range c.etcd {
			if page, _ := c.askEtcd(leader, "/metrics"); bytes.Contains(page, []byte("\netcd_server_is_leader 1\n")) {
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader
}

func (c *cluster) etcdFollower() *node {
	return c.etcd[(slices.Index(c.etcd, c.etcdLeader())+1)%len(c.etcd)]
}

func (c *cluster) askEtcd(member *node, path string) ([]byte, error) {
	client := http.Client{
		Transport: &http.Transport{DialContext: c.console.Dial, DisableKeepAlives: true},
		Timeout:   5 * time.Second,
	}
	reply, err := client.Get("http://" + member.IP + ":" + etcdMetricsPort + path)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s with %s", member.Name, path, reply.Status)
	}
	return io.ReadAll(reply.Body)
}
