package recovery

import (
	"sync"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/deadletter"
)

type noteKind uint8

const (
	// From the leader.
	noteStart noteKind = iota
	noteGo
	noteBarrier
	noteRewrite // the next snapshots must be whole; the answer is notePrepared
	noteCommitted
	noteStop

	// To the leader.
	notePrepared
	noteCut
	noteHurry
	noteFailed
	noteLinked // a stream of its own worker has opened
	noteLost   // or has broken
)

// note is a message between the leader and a worker, in JSON if it crosses a stream. It is never stored.
type note struct {
	Kind    noteKind
	Attempt uint64

	Start *start `json:",omitempty"`
	Last  bool   `json:",omitempty"` // of committed: the tasks may end
	Cut   *cut   `json:",omitempty"`
	// Witness, of committed, names the last record.
	Witness checkpoint.Witness `json:",omitzero"`
	// ParkedFor, of committed, is the most of any cut.
	ParkedFor int `json:",omitempty"`
	// Oldest, of committed, is the moment of the oldest checkpoint that is kept.
	Oldest deadletter.Moment `json:",omitzero"`

	Reason      string              `json:",omitempty"` // why an attempt ends
	Precautions []engine.Precaution `json:",omitempty"`
	Damaged     bool                `json:",omitempty"` // the checkpoint that it was to start from is
}

type start struct {
	From        checkpoint.Content
	Claim       int64
	Witness     checkpoint.Witness
	Timeline    deadletter.Timeline
	Precautions []engine.Precaution
}

// cut is an engine.Cut whose snapshots have been written.
type cut struct {
	Component string
	Positions map[string]checkpoint.Position
	Done      bool
	Letters   bool
	ParkedFor int
	Watermark *int64
	BeforeEnd int64
	Shards    []shardCut
}

type shardCut struct {
	checkpoint.Shard
	Whole bool
}

// tell sends a note to a worker, which may be this one. If there is no stream to it the note is lost, and so is the
// attempt that it belongs to.
func (w *Worker) tell(worker int, n note) {
	if worker == w.engine.Self {
		w.receive(n)
	} else {
		w.links[worker].send(n)
	}
}

func (w *Worker) receive(n note) {
	if n.Kind < notePrepared {
		w.orders.put(n)
	} else if w.leader != nil {
		w.leader.news.put(n)
	}
}

// mailbox is a queue whose writers never wait. The protocol bounds it, since each side waits for the other.
type mailbox[T any] struct {
	ready chan struct{}
	mu    sync.Mutex
	items []T
}

func newMailbox[T any]() mailbox[T] { return mailbox[T]{ready: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	wait.Wake(m.ready)
}

func (m *mailbox[T]) take() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = nil
	return items
}
