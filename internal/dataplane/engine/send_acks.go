package engine

import (
	"sync"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/acker"
)

// failure tells a spout that one of its trees has failed.
type failure struct {
	root    acker.Root
	counted bool   // the failure uses up one of the root's tries
	reason  string // the failing task's name and its error
}

// mail has the acks and the failures that are addressed to one spout task.
type mail struct {
	acks     []acker.Anchor
	failures []failure
	lost     bool // any tuple in flight may have been lost
}

func (m *mail) reset() {
	clear(m.failures)
	*m = mail{acks: m.acks[:0], failures: m.failures[:0]}
}

// mailbox carries mail to a spout task. The task's pending limit bounds the mail, so a post never waits.
type mailbox struct {
	wake chan struct{}
	// workers has the other workers that the task's trees can touch. The component's tasks share the map.
	workers map[int]bool

	mu   sync.Mutex
	mail mail
}

func (b *mailbox) post(m *mail) {
	b.mu.Lock()
	b.mail.acks = append(b.mail.acks, m.acks...)
	b.mail.failures = append(b.mail.failures, m.failures...)
	b.mail.lost = b.mail.lost || m.lost
	b.mu.Unlock()
	wait.Wake(b.wake)
}

// collect replaces the contents of m with the mail that has arrived, and reuses m's memory for the mailbox.
func (b *mailbox) collect(m *mail) {
	m.reset()
	b.mu.Lock()
	b.mail, *m = *m, b.mail
	b.mu.Unlock()
}

// maxBuckets is the most spout tasks for which an outbox collects mail at one time. It is a power of two.
const maxBuckets = 32

// outbox collects a bolt task's acks and failures, and sorts them by spout when it is flushed.
type outbox struct {
	worker   *Worker
	acks     []acker.Anchor
	failures []failure

	// Spouts whose numbers differ by a multiple of maxBuckets share a bucket, so that a bolt task's memory does not grow
	// with the number of spout tasks.
	buckets []bucket
	used    []int // the indices of the buckets that have mail
}

type bucket struct {
	spout int
	mail
}

// mailFor returns the mail for a root's spout. The caller must add something to it.
func (o *outbox) mailFor(root acker.Root) *mail {
	spout := root.Spout()
	i := spout & (maxBuckets - 1)
	t := &o.buckets[i]
	if len(t.acks) == 0 && len(t.failures) == 0 {
		o.used = append(o.used, i)
	} else if t.spout != spout {
		o.send(t)
	}
	t.spout = spout
	return &t.mail
}

// ack adds edge ids for a tree. The children of one input tend to arrive together, and their acks merge into one.
func (o *outbox) ack(root acker.Root, edges uint64) {
	if last := len(o.acks) - 1; last >= 0 && o.acks[last].Root == root {
		o.acks[last].Edges ^= edges
		return
	}
	o.acks = append(o.acks, acker.Anchor{Root: root, Edges: edges})
}

func (o *outbox) fail(f failure) { o.failures = append(o.failures, f) }

func (o *outbox) flush() {
	for _, f := range o.failures {
		m := o.mailFor(f.root)
		m.failures = append(m.failures, f)
	}
	o.failures = nil
	for rest := o.acks; len(rest) > 0; {
		n, spout := 1, rest[0].Root.Spout()
		for n < len(rest) && rest[n].Root.Spout() == spout {
			n++
		}
		m := o.mailFor(rest[0].Root)
		m.acks, rest = append(m.acks, rest[:n]...), rest[n:]
	}
	o.acks = o.acks[:0]

	for _, i := range o.used {
		o.send(&o.buckets[i])
	}
	o.used = o.used[:0]
}

func (o *outbox) send(t *bucket) {
	w := o.worker
	if box := w.mailboxes[t.spout]; box != nil {
		box.post(&t.mail)
	} else {
		w.peers[w.layout.spouts[t.spout].worker].sendMail(t.spout, &t.mail)
	}
	t.reset()
}
