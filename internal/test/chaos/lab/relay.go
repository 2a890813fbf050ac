//go:build linux

package lab

import (
	"context"
	"io"
	"net"
	"sync"
)

// A Relay lets a machine reach servers on the host's loopback, at the same addresses. So a server that tells its
// clients to call 127.0.0.1, as Kafka and HBase do, works unchanged. It is no part of the network, and no cut stops it.
type Relay struct {
	mu   sync.Mutex
	open chan struct{} // closed unless the relay is stalled
}

// Relay starts a relay for the addresses, which lasts as long as the test.
func (m *Machine) Relay(addresses ...string) *Relay {
	t := m.network.t
	t.Helper()
	r := new(Relay)
	r.Stall()()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, address := range addresses {
		l, err := m.Listen(address)
		m.network.must(err)
		context.AfterFunc(t.Context(), func() { _ = l.Close() })
		running.Go(func() {
			for client, err := l.Accept(); err == nil; client, err = l.Accept() {
				running.Go(func() { r.forward(t.Context(), client, address) })
			}
		})
	}
	return r
}

// Stall holds back all bytes, both ways, until resume is called. Connections stay open.
func (r *Relay) Stall() (resume func()) {
	open := make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = open
	return func() { close(open) }
}

func (r *Relay) forward(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var pipes sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		pipes.Go(func() {
			_, _ = io.Copy(gated{ctx, r, ends[0]}, ends[1]) // any end of one direction ends both
			cancel()
		})
	}
	<-ctx.Done()
	_, _ = client.Close(), server.Close()
	pipes.Wait()
}

// gated is a writer that waits while its relay is stalled.
type gated struct {
	ctx   context.Context
	relay *Relay
	to    io.Writer
}

func (g gated) Write(p []byte) (int, error) {
	g.relay.mu.Lock()
	open := g.relay.open
	g.relay.mu.Unlock()
	select {
	case <-open:
		return g.to.Write(p)
	case <-g.ctx.Done():
		return 0, g.ctx.Err()
	}
}
