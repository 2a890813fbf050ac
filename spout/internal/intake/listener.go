package intake

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// acceptPause is the wait after a failure to accept, which means that the process is out of descriptors or memory.
const acceptPause = 100 * time.Millisecond

// Listen opens the Config's address. Its Accept returns only connections that the Config allows, and fails only once
// the listener is closed. TLS is left to the caller.
func (g *Gate) Listen() (net.Listener, error) {
	tcp, err := net.Listen("tcp", g.Address())
	if err != nil {
		return nil, err
	}
	g.task.Logger().Info("listening", "address", tcp.Addr().String(), "tls", g.TLS != nil)
	return &listener{TCPListener: tcp.(*net.TCPListener), gate: g}, nil
}

type listener struct {
	*net.TCPListener
	gate *Gate
	open atomic.Int64
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		c, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		} else if err != nil {
			l.gate.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		if err := l.admit(c.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")); err != nil {
			l.gate.turnedAway.Add(1)
			l.gate.Warn("refused a connection", "from", c.RemoteAddr().String(), "error", err)
			_ = c.Close()
			continue
		}
		l.open.Add(1)
		return &conn{TCPConn: c, leave: sync.OnceFunc(func() { l.open.Add(-1) })}, nil
	}
}

func (l *listener) admit(from netip.Addr) error {
	allowed := l.gate.Allow
	switch {
	case len(allowed) > 0 && !slices.ContainsFunc(allowed, func(p netip.Prefix) bool { return p.Contains(from) }):
		return errors.New("its address is in none of the allowed networks")
	case l.open.Load() >= int64(l.gate.MaxConnections):
		return fmt.Errorf("%d connections are open, which is the limit", l.gate.MaxConnections)
	}
	return nil
}

// A conn counts against the limit until it is closed.
type conn struct {
	*net.TCPConn
	leave func()
}

func (c *conn) Close() error {
	c.leave()
	return c.TCPConn.Close()
}

// Host returns the host of a sender's HOST:PORT.
func Host(addr string) string {
	host, _, _ := net.SplitHostPort(addr) // it is from a TCP connection
	return host
}
