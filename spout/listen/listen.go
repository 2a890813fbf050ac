// Package listen holds the settings of the spouts that are servers: spout/http and spout/flume.
//
// Those spouts keep nothing on disk. They confirm a batch only when all of it has been acked, so until then the sender
// must keep the batch and be ready to resend it. A batch is emitted whole or not at all, and a refused batch has not
// been emitted. Duplicates therefore arise only if a sender stops waiting for its answer, or the worker dies.
package listen

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Config says where a spout listens, who may send to it, and how much. Only Addr is required.
type Config struct {
	// Addr is HOST:PORT, or a port alone, which is on 127.0.0.1. An address that is not on loopback needs TLS and
	// authentication, by a Token or by clients' certificates, unless Insecure is set.
	//
	// Each task listens, so give the spout one task, and keep it on its host with topology.OnHost or OnEachHost.
	Addr string
	// TLS, if not nil, is used on every connection.
	TLS *tls.Config
	// Token, if not empty, is a secret that senders must present. Each spout says how.
	Token string
	// Allow, if not empty, lists the only networks from which a connection is taken.
	Allow []netip.Prefix
	// Insecure permits any Addr without TLS or authentication.
	Insecure bool

	// MaxBatchBytes is the size of the largest batch, after decompression: 16 MiB by default, and up to 1 GiB. The
	// spout buffers at most four times that or 1 MiB, whichever is more, including batches that it is still reading.
	// When the buffers are full it disconnects senders that have stalled within a batch. If there are none, it refuses
	// new batches.
	MaxBatchBytes int
	// MaxConnections limits the open connections. At the limit, a new connection replaces the one that has been silent
	// longest, or is closed at once if none is silent. The default is 1,024.
	MaxConnections int
	// StallAfter is how long a batch may go unacked before the topology counts as stalled. Until that batch is acked,
	// batches that have not begun are refused. The default is 5 s. Keep it below the senders' time-out, so that they
	// receive the refusal.
	StallAfter time.Duration
}

// Validate reports a setting that cannot work, or that would leave the spout open to a network by oversight.
func (c Config) Validate() error {
	host, port, err := net.SplitHostPort(c.Address())
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 {
		return fmt.Errorf("cannot listen on %.80q: write HOST:PORT or a port alone, from 1 to 65535", c.Addr)
	}
	ip, _ := netip.ParseAddr(host) // a name leaves ip invalid
	local := ip.IsLoopback() || strings.EqualFold(host, "localhost")
	secure := c.TLS != nil && (c.Token != "" || c.TLS.ClientAuth == tls.RequireAndVerifyClientCert)
	switch {
	case !local && !secure && !c.Insecure:
		return fmt.Errorf("refusing to listen on %s, which is not loopback, without TLS and authentication: set tls, "+
			"and a token or a CA for clients; or set insecure, on a network that you trust", c.Addr)
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("the token must be printable ASCII, with no space or line end")
	case c.MaxBatchBytes < 0 || c.MaxBatchBytes > 1<<30:
		return fmt.Errorf("MaxBatchBytes is %d: use up to 1 GiB", c.MaxBatchBytes)
	case c.MaxConnections < 0 || c.StallAfter < 0:
		return errors.New("MaxConnections and StallAfter cannot be negative")
	}
	return nil
}

// Address returns Addr as HOST:PORT.
func (c Config) Address() string {
	if _, err := strconv.Atoi(c.Addr); err == nil {
		return "127.0.0.1:" + c.Addr
	}
	return c.Addr
}
