package recovery

import (
	"sync"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/deadletter"
)

type messageKind uint8

const (
	// From the leader.
	msgStart messageKind = iota
	msgGo
	msgBarrier
	msgRewrite // the next snapshots must be full ones; the reply is msgPrepared
	msgCommitted
	msgStop

	// To the leader.
	msgPrepared
	msgCut
	msgCheckpointNow
	msgFailed
	msgConnected // a stream between worker 0 and a peer has opened
	msgLost      // such a stream has broken
)

// message is a control message between the leader and a worker. It is encoded as JSON if it crosses a stream, and is
// never stored.
type message struct {
	Kind    messageKind
	Attempt uint64

	Start *startPlan  `json:",omitempty"`
	Last  bool        `json:",omitempty"` // in msgCommitted: the tasks may end
	Cut   *engine.Cut `json:",omitempty"` // its snapshots have been written, and its shards name the parts
	// LastRecord, in msgCommitted, identifies the record that was just written.
	LastRecord checkpoint.LastRecord `json:"Witness,omitzero"`
	// ParkedFor, in msgCommitted, is the highest engine.Cut.ParkedFor of the checkpoint.
	ParkedFor int `json:",omitempty"`
	// Oldest, in msgCommitted, is the moment of the oldest checkpoint that is kept.
	Oldest deadletter.Moment `json:",omitzero"`

	Reason      string              `json:",omitempty"` // why an attempt ends
	Precautions []engine.Precaution `json:",omitempty"`
	Damaged     bool                `json:",omitempty"` // the checkpoint that the attempt was to start from is damaged
}

type startPlan struct {
	From        checkpoint.Content
	Claim       int64
	LastRecord  checkpoint.LastRecord `json:"Witness"`
	Timeline    deadletter.Timeline
	Precautions []engine.Precaution
}

// sendTo sends a message to a worker, which may be this one. If there is no stream to that worker, the message is
// dropped. That is safe, because the loss of the stream also ends the attempt.
func (w *Worker) sendTo(worker int, msg message) {
	if worker == w.engine.Self {
		w.receive(msg)
	} else {
		w.peers[worker].send(msg)
	}
}

func (w *Worker) receive(msg message) {
	if msg.Kind < msgPrepared {
		w.commands.put(msg)
	} else if w.leader != nil {
		w.leader.inbox.put(msg)
	}
}

// mailbox is an unbounded queue, whose writers never block. The protocol keeps it short, because each side waits for
// the other's reply.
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
