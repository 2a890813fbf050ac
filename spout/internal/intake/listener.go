package intake

import (
	"errors"
	"net"
	"net/netip"
	"slices"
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
		admitted, err := l.admit(c)
		if err == nil {
			return admitted, nil
		}
		l.gate.turnedAway.Add(1)
		l.gate.Warn("refused a connection", "from", c.RemoteAddr().String(), "error", err)
		_ = c.Close()
	}
}

func (l *listener) admit(c *net.TCPConn) (*conn, error) {
	from, allowed := c.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone(""), l.gate.Allow
	if len(allowed) > 0 && !slices.ContainsFunc(allowed, func(p netip.Prefix) bool { return p.Contains(from) }) {
		return nil, errors.New("its address is in none of the allowed networks")
	}
	return l.gate.admit(c)
}

// Host returns the host of a sender's HOST:PORT.
func Host(addr string) string {
	host, _, _ := net.SplitHostPort(addr) // it is from a TCP connection
	return host
}
