package intake

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// A Gate enforces a listen.Config on connections and batches, and counts the outcomes.
type Gate struct {
	listen.Config
	task     topology.Task
	created  time.Time
	tokenSum [sha256.Size]byte
	warnings rate.Sometimes

	accepted, refused, rejected, refusedConns, evicted topology.Counter

	mu       sync.Mutex
	conns    map[*conn]struct{}
	buffered int             // the bytes that all connections hold
	problems map[string]bool // the problems that are currently set on the task
}

// bufferedBytes is the gauge of what the Buffers hold.
const bufferedBytes = "buffered_bytes"

func newGate(cfg listen.Config, task topology.Task) *Gate {
	task.SetGauge(bufferedBytes, 0)
	cfg.MaxBatchBytes = cmp.Or(cfg.MaxBatchBytes, 16<<20)
	cfg.MaxConnections = cmp.Or(cfg.MaxConnections, 1024)
	cfg.StallAfter = cmp.Or(cfg.StallAfter, 5*time.Second)
	return &Gate{
		Config: cfg, task: task, tokenSum: sha256.Sum256([]byte(cfg.Token)),
		warnings: rate.Sometimes{First: 10, Interval: 10 * time.Second},
		accepted: task.Counter("batches_accepted"), refused: task.Counter("batches_refused"),
		rejected: task.Counter("batches_rejected"), refusedConns: task.Counter("connections_refused"),
		evicted: task.Counter("connections_evicted"),
		created: time.Now(), conns: map[*conn]struct{}{}, problems: map[string]bool{},
	}
}

// Authentic reports whether a sender that presents this token may send. It takes constant time.
func (g *Gate) Authentic(token []byte) bool {
	if g.Token == "" {
		return true
	}
	sum := sha256.Sum256(token)
	return subtle.ConstantTimeCompare(sum[:], g.tokenSum[:]) == 1
}

// Refused counts a batch that its sender has been told to send again later.
func (g *Gate) Refused() { g.refused.Add(1) }

// Rejected counts a batch that would fail again if it were resent, and logs the cause at a limited rate.
func (g *Gate) Rejected(from string, err error) {
	g.rejected.Add(1)
	g.Warn("rejected a batch", "from", from, "error", err)
}

// Warn logs a warning about a sender, at a limited rate.
func (g *Gate) Warn(message string, attributes ...any) {
	g.warnings.Do(func() { g.task.Logger().Warn(message, attributes...) })
}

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
