// Package proxytest puts a TCP proxy in front of a server, so that a test can break the connections to it.
package proxytest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
)

// A Proxy forwards TCP connections to a server. With a proxy each, tests can have their own outages of a shared server.
type Proxy struct {
	listener net.Listener

	mu       sync.Mutex
	to       string
	life     context.Context // the connections' context; it is cancelled during an outage
	end      context.CancelFunc
	rewrites [][2][]byte
	flowing  chan struct{} // closed unless the proxy is stalled
}

// New starts a proxy on the listener, which lasts as long as the test. It forwards nothing until [Proxy.ForwardTo].
func New(t testing.TB, listener net.Listener) *Proxy {
	p := &Proxy{listener: listener, flowing: make(chan struct{})}
	close(p.flowing)
	p.restore()
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := p.listener.Accept(); err == nil; conn, err = p.listener.Accept() {
			running.Go(func() { p.forward(conn) })
		}
	})
	t.Cleanup(func() {
		_ = p.listener.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

// ForwardTo sets the address to which new connections go.
func (p *Proxy) ForwardTo(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.to = address
}

// Addr returns the address to give a client.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Port returns the port of Addr.
func (p *Proxy) Port() int { return p.listener.Addr().(*net.TCPAddr).Port }

// Rewrite replaces from with to, which must be as long, in what the server sends on future connections. It is for
// servers that advertise their own address, which would make a client bypass the proxy. It assumes that such a reply is
// small and arrives in one read.
func (p *Proxy) Rewrite(from, to []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rewrites = append(p.rewrites, [2][]byte{from, to})
}

// Cut breaks every connection, and each new one until restore is called.
func (p *Proxy) Cut() (restore func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
	return p.restore
}

func (p *Proxy) restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.life, p.end = context.WithCancel(context.Background())
}

// Stall holds back all bytes, both ways, until resume is closed. Connections stay open.
func (p *Proxy) Stall(resume chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flowing = resume
}

// awaitFlowing waits while the proxy is stalled, and returns false if ctx has ended.
func (p *Proxy) awaitFlowing(ctx context.Context) bool {
	p.mu.Lock()
	flowing := p.flowing
	p.mu.Unlock()
	select {
	case <-flowing:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (p *Proxy) forward(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.life)
	to, rewrites := p.to, p.rewrites
	p.mu.Unlock()
	defer cancel()

	server, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	pipe := func(dst, src net.Conn, rewrites [][2][]byte) {
		defer cancel() // when either direction ends, both do
		for buffer := make([]byte, 256<<10); ; {
			n, err := src.Read(buffer)
			if err != nil || !p.awaitFlowing(ctx) {
				return
			}
			data := buffer[:n]
			for _, r := range rewrites {
				data = bytes.ReplaceAll(data, r[0], r[1])
			}
			if _, err := dst.Write(data); err != nil {
				return
			}
		}
	}
	var pipes sync.WaitGroup
	pipes.Go(func() { pipe(server, client, nil) })
	pipes.Go(func() { pipe(client, server, rewrites) })
	<-ctx.Done()
	_, _ = client.Close(), server.Close()
	pipes.Wait()
}
