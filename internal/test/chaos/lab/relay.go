//go:build linux

package lab

import "github.com/topo/topo/internal/testkit/proxytest"

// A Relay lets a machine reach servers on the host's loopback, at the same addresses. So a server that tells its
// clients to call 127.0.0.1, as Kafka and HBase do, works unchanged. It is no part of the network, and no cut stops it.
type Relay []*proxytest.Proxy

// Relay starts a relay for the addresses, which lasts as long as the test.
func (m *Machine) Relay(addresses ...string) (r Relay) {
	m.network.t.Helper()
	for _, address := range addresses {
		l, err := m.Listen(address)
		m.network.must(err)
		proxy := proxytest.New(m.network.t, l)
		proxy.ForwardTo(address)
		r = append(r, proxy)
	}
	return r
}

// Stall holds back all bytes, both ways, until resume is called. Connections stay open.
func (r Relay) Stall() (resume func()) {
	resumed := make(chan struct{})
	for _, proxy := range r {
		proxy.Stall(resumed)
	}
	return func() { close(resumed) }
}
