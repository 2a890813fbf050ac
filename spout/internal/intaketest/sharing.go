package intaketest

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

func (f *fixture[T]) connect() net.Conn {
	conn, err := f.dial()
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p Protocol[T, ID]) silentConnection(t *testing.T) {
	f := p.start(t, listen.Config{MaxConnections: 1, StallAfter: never}, never)
	f.connect()
	poll.Until(t, "a sender gets in", func() bool { return <-f.post("in") == Stored })
	f.wantSeen("in")
	f.awaitCounter("connections_evicted", is(1))
}

// A stallingConn sends only so many bytes, and then nothing more.
type stallingConn struct {
	net.Conn
	left int
}

func (c *stallingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p[:min(len(p), c.left)])
	c.left -= n
	return len(p), err
}

func (p Protocol[T, ID]) stalledSenders(t *testing.T) {
	if p.Compressed {
		t.Skip("the test cannot tell where in a batch the sender stalls")
	}
	const limit = 2 << 20
	f := p.start(t, listen.Config{MaxBatchBytes: limit, StallAfter: never}, never)
	stallFour := func(after int) (conns []net.Conn) {
		for range 4 {
			conn := &stallingConn{f.connect(), after}
			conns = append(conns, conn)
			go f.send(conn, "", []string{strings.Repeat("x", limit-1000)}) // it ends when the connection is closed
		}
		return conns
	}

	// Senders that stall halfway are charged for about what they have sent.
	conns := stallFour(limit/2 + 1000)
	f.awaitGauge("buffered_bytes", func(n int) bool { return n >= 4*(limit/2+1000) })
	f.want(f.post("beside"), Stored)
	if held := f.Gauge("buffered_bytes"); held > 3*limit || f.Counter("connections_evicted") > 0 {
		t.Errorf("they hold %d bytes", held)
	}
	for _, conn := range conns {
		_ = conn.Close()
	}
	f.awaitGauge("buffered_bytes", is(0))

	stallFour(limit - 2000)
	f.awaitGauge("buffered_bytes", is(4*limit))
	poll.Until(t, "a sender gets in", func() bool { return <-f.post("instead") == Stored })
	f.wantSeen("beside", "instead")
}

func (p Protocol[T, ID]) deactivated(t *testing.T) {
	addr := p.FreeAddr(t)
	f := &fixture[T]{
		T: t, Server: &Server[T]{tb: t}, send: p.Send, text: p.Text,
		dial: func() (net.Conn, error) { return net.Dial("tcp", addr) },
	}
	topo := topology.New("test")
	values := topology.AddSpout(topo, "in", p.Spout(listen.Config{Addr: addr, StallAfter: never}), topology.MaxPending(10))
	topology.AddBolt(topo, "sink", values.Shuffle(), bolt.Sink(f.take))
	cluster := rig.Start(t, topo, rig.Config{Workers: 1})
	deactivate := func() {
		cluster.Deactivate()
		poll.Until(t, "the spout refuses", func() bool { return <-f.post() == Later })
	}
	activate := func() {
		cluster.Activate()
		poll.Until(t, "the spout takes batches", func() bool { return <-f.post() == Stored })
	}

	activate()
	deactivate()
	f.want(f.post("refused"), Later)

	// A batch that has begun is finished and answered.
	activate()
	texts := numbered(100)
	begun := f.stallOn(texts...)
	deactivate()
	f.Resume()
	f.want(begun, Stored)
	activate()
	f.want(f.post(fmt.Sprint(len(texts))), Stored)
	f.wantSeen(numbered(len(texts) + 1)...)
}
