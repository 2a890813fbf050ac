package intake

import (
	"errors"
	"net"
	"time"
)

// acceptPause is the back-off after a failed accept, which means that the process is out of descriptors or memory.
const acceptPause = 100 * time.Millisecond

// A listener returns only the connections that its Gate admits.
type listener struct {
	net.Listener
	gate *Gate
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		} else if err != nil {
			l.gate.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		admitted, err := l.gate.admit(c)
		if err == nil {
			return admitted, nil
		}
		l.gate.refusedConns.Add(1)
		l.gate.Warn("refused a connection", "from", c.RemoteAddr().String(), "error", err)
		_ = c.Close()
	}
}

// Host returns the host of a sender's HOST:PORT.
func Host(addr string) string {
	host, _, _ := net.SplitHostPort(addr) // it is from a TCP connection
	return host
}
