//go:build services

package sinktest_test

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"

	"github.com/topo/topo/internal/testkit/proxytest"
)

// newRewritingProxy starts a proxy for a server whose replies name its own address.
//
// The port has five digits and is below 16,384, like the shared HBase's ports. It therefore has the same length as they
// do, both in decimal and as a varint, which [proxytest.Proxy.Rewrite] requires.
func newRewritingProxy(t *testing.T, to string) *proxytest.Proxy {
	t.Helper()
	var (
		listener net.Listener
		err      error
	)
	for _, n := range rand.Perm(2000) {
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(14000+n)); err == nil {
			break
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	p := proxytest.New(t, listener)
	p.ForwardTo(to)
	return p
}
