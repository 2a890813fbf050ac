package intake

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// A Gate decides what gets in, by a listen.Config, and counts what does and does not.
type Gate struct {
	listen.Config
	task     topology.Task
	made     time.Time
	tokenSum [sha256.Size]byte
	warnings rate.Sometimes

	accepted, refused, rejected, turnedAway, evicted topology.Counter

	mu       sync.Mutex
	conns    map[*conn]struct{}
	buffered int             // what the connections hold in all
	problems map[string]bool // those that the task has been told of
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
		rejected: task.Counter("batches_rejected"), turnedAway: task.Counter("connections_refused"),
		evicted: task.Counter("connections_evicted"),
		made:    time.Now(), conns: map[*conn]struct{}{}, problems: map[string]bool{},
	}
}

// Authentic reports whether a sender that presents this token may send. Its time tells nothing of the true token.
func (g *Gate) Authentic(token []byte) bool {
	if g.Token == "" {
		return true
	}
	sum := sha256.Sum256(token)
	return subtle.ConstantTimeCompare(sum[:], g.tokenSum[:]) == 1
}

// Refused counts a batch that its sender has been told to send again later.
func (g *Gate) Refused() { g.refused.Add(1) }

// Rejected counts a batch that will fail however often it is sent, and logs why, unless there are many.
func (g *Gate) Rejected(from string, why error) {
	g.rejected.Add(1)
	g.Warn("rejected a batch", "from", from, "error", why)
}

// Warn logs the trouble with a sender, unless there is much of that.
func (g *Gate) Warn(what string, attributes ...any) {
	g.warnings.Do(func() { g.task.Logger().Warn(what, attributes...) })
}
