package sinktest

import (
	"net"
	"testing"

	"github.com/topo/topo/internal/testkit/proxytest"
)

// Proxy starts a TCP proxy to server, a host:port, that lasts as long as the test. It returns the loopback address to
// give the sink, and a function for [Sink.Outage] that breaks every connection until the outage ends. The server itself
// stays up, so tests can share it and [Sink.Stored] can read it directly.
//
// A server that redirects clients to its own address, as Kafka does, leads them around the proxy.
func Proxy(t testing.TB, server string) (addr string, outage func() (end func())) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := proxytest.New(t, listener)
	p.ForwardTo(server)
	return p.Addr(), p.Cut
}
