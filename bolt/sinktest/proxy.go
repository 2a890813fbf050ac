package sinktest

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"

	"github.com/topo/topo/internal/testkit/proxytest"
)

// NewProxy starts a proxy for a loopback address, which lasts as long as the test.
//
// Its port has five digits and is below 16,384, like those of the shared HBase. So it is as long as they are in
// decimal and as a varint, which [proxytest.Proxy.Rewrite] needs.
func NewProxy(t *testing.T, to string) *proxytest.Proxy {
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
