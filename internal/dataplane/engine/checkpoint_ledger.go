package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/dataplane/checkpoint"
)

// maxUncommittedLetters is how many replayed dead letters may wait for a checkpoint.
const maxUncommittedLetters = 32 << 10

// commitWait says how far a spout's task has come in waiting for a checkpoint of all that it has emitted.
type commitWait uint8

const (
	noWait commitWait = iota
	forBarrier
	forCommit
)

// ledger is a spout task's bookkeeping in a checkpointed topology. It records how far each partition has been emitted,
// and which ids to ack once a checkpoint covers them. A replay spout has no partitions, so its ledger keeps the id of
// every dead letter.
type ledger[T, ID any] struct {
	task     *Task
	instance SpoutInstance[T, ID] // as the factory built it, with its own Ack

	saved        map[string]checkpoint.Position // the restored positions of all the component's tasks
	partitions   map[string]*partition[ID]
	last         *partition[ID]
	forgotten    []string // the partitions that the spout has reported gone since the last commit
	letters      []ID
	cuts         int
	emittedAtCut uint64       // the task's count of emits at the last cut
	toAck        []cutIDs[ID] // oldest first

	resumed      bool
	hasPositions bool       // Resume has returned a map, even if an empty one
	wait         commitWait // the task emits nothing new unless this is noWait
	exhausted    bool       // the present instance will return no more values
	done         bool

	spoutTime[T]
}

// cutIDs has the ids to ack for the values between one cut and the cut before.
type cutIDs[ID any] struct {
	cut int
	ids []ID
}

type partition[ID any] struct {
	name string
	checkpoint.Position
	id        ID   // the id of the partition's last value
	moved     bool // the position has changed since the last barrier
	noteStale bool // Note belongs to an earlier value than id
	idleState
}

func newLedger[T, ID any](t *Task) *ledger[T, ID] {
	c := t.component
	l := &ledger[T, ID]{task: t, saved: t.worker.cfg.Attempt.From.Sources[c.Name], partitions: map[string]*partition[ID]{}}
	l.timeOf, _ = c.TimeOf.(func(T) time.Time)
	l.delay, l.idleAfter = c.Delay, cmp.Or(c.IdleAfter, defaultIdleAfter)
	l.pollEvery = min(max(l.idleAfter/4, watermarkEvery), slowestPoll)
	l.expected, l.interrupted = map[string]*idleState{}, true
	return l
}

// resume starts a new instance where the checkpoint, or the previous instance, left off. It replaces the instance's
// Ack, because the source must be acked only after a commit.
func (l *ledger[T, ID]) resume(ctx context.Context, instance *SpoutInstance[T, ID]) error {
	l.instance, l.exhausted = *instance, false
	instance.Ack, instance.AckBatch = func(ID) {}, nil
	if l.task.component.Replays {
		if instance.completed != nil {
			instance.Ack = instance.completed
		}
		l.resumed = true
		return nil
	}
	var known map[string]int64
	if l.saved != nil || l.resumed {
		known = make(map[string]int64, len(l.saved))
	}
	notes := map[string]string{}
	for name, p := range l.saved {
		known[name], notes[name] = p.Next, p.Note
	}
	for name, p := range l.partitions {
		l.takeNote(p)
		known[name], notes[name] = p.Next, p.Note
		if p.Next < 0 {
			delete(known, name)
		}
	}
	maps.DeleteFunc(notes, func(name, note string) bool { return note == "" || known[name] <= 0 })
	own, err := instance.Resume(context.WithValue(ctx, notesKey{}, notes), known)
	if err != nil {
		return err
	}
	for name, next := range own {
		p, err := l.partition(name)
		if err == nil && next >= 0 && next < p.Next {
			err = Permanent(fmt.Errorf("it would read partition %q from %d, and so repeat what the checkpoint has up to %d",
				name, next, p.Next))
		}
		if err != nil {
			return err
		}
		if next != p.Next {
			p.Note = ""
		}
		p.Next, p.awaited = next, true
	}
	l.resumed, l.hasPositions = true, l.hasPositions || own != nil
	return nil
}

type notesKey struct{}

// SavedNotes returns the notes on the saved positions, by partition. ctx must be the context that a spout's Resume was
// given.
func SavedNotes(ctx context.Context) map[string]string {
	notes, _ := ctx.Value(notesKey{}).(map[string]string)
	return notes
}

// A taskNote is a partition that has no values, and exists only to carry a note.
type taskNote struct{ partition, text string }

// SetNote makes a spout's later checkpoints have a note about the task as a whole, in place of its earlier note. Any
// goroutine may call it. The note is saved as a partition that has no values, and that event time ignores. No other task
// may use the same name. Resume finds the partition at offset 1, and can remove it like any other.
func (t *Task) SetNote(partition, note string) {
	t.note.Store(&taskNote{printable.UTF8(partition), printable.UTF8(note)})
}

// takeNote updates a partition's note to that of its last value. Doing so lazily keeps the spout's Note method off the
// hot path.
func (l *ledger[T, ID]) takeNote(p *partition[ID]) {
	if p.noteStale && l.instance.Note != nil {
		p.Note = printable.UTF8(l.instance.Note(p.id))
	}
	p.noteStale = false
}

func (l *ledger[T, ID]) partition(name string) (*partition[ID], error) {
	p := l.partitions[name]
	if p == nil {
		if !utf8.ValidString(name) {
			return nil, Permanent(fmt.Errorf("the name of partition %q is not UTF-8", name))
		}
		p = &partition[ID]{name: name, Position: l.saved[name]}
		l.partitions[name] = p
	}
	return p, nil
}

// admit records the position and the time of a value that is about to be emitted.
func (l *ledger[T, ID]) admit(r *root[T, ID], at Position) {
	t := l.task
	if t.component.Replays {
		if l.letters = append(l.letters, r.id); len(l.letters) >= maxUncommittedLetters {
			l.awaitCommit()
		}
	} else if err := l.advance(at, r.id); err != nil {
		t.worker.abort(fmt.Errorf("%s: %w", t, err))
		panic(errCutShort)
	}

	if l.timeOf != nil {
		l.observe(r.value)
	}
}

func (l *ledger[T, ID]) advance(at Position, id ID) (err error) {
	p := l.last
	if p == nil || p.name != at.Partition {
		if p = l.partitions[at.Partition]; p == nil {
			if p, err = l.partition(at.Partition); err != nil {
				return err
			}
			l.replacePartition(p, id)
		}
		l.last = p
	}
	if at.Next <= p.Next {
		return fmt.Errorf("it gave position %d of partition %q after %d: positions must grow, and start above 0",
			at.Next, at.Partition, p.Next)
	}
	p.Next, p.id, p.moved, p.noteStale = at.Next, id, true, true
	return nil
}

// replacePartition gives a new partition the event time of the partition that it replaces, if any, and forgets the old
// partition.
func (l *ledger[T, ID]) replacePartition(p *partition[ID], id ID) {
	if l.instance.Replaces == nil {
		return
	}
	if name := l.instance.Replaces(id); name != "" && name != p.name {
		if old, err := l.partition(name); err == nil { // an invalid name matches no partition
			p.Progress, old.Next = old.Progress, -1
		}
	}
}

// forgetGone marks the partitions that the spout reports as gone permanently, so that the next checkpoint drops them.
func (l *ledger[T, ID]) forgetGone() {
	if l.instance.GonePartitions == nil || !l.resumed {
		return
	}
	for _, name := range l.instance.GonePartitions() {
		if p, err := l.partition(name); err == nil { // an invalid name matches no partition
			p.Position = checkpoint.Position{Next: -1}
			l.forgotten = append(l.forgotten, name)
		}
	}
}

// dropForgotten frees the partitions that a checkpoint has dropped. A restored partition keeps its marker, because the
// restored positions are shared and read-only, and would otherwise apply again.
func (l *ledger[T, ID]) dropForgotten() {
	for _, name := range l.forgotten {
		_, restored := l.saved[name]
		if p := l.partitions[name]; p != nil && p.Next < 0 && !restored {
			delete(l.partitions, name)
			l.last = nil
		}
	}
	l.forgotten = nil
}

func (l *ledger[T, ID]) awaitCommit() {
	l.wait = forBarrier
	l.task.worker.cfg.Attempt.RequestCheckpoint()
}

// cut returns the task's part of a checkpoint.
func (l *ledger[T, ID]) cut() Cut {
	c := Cut{Component: l.task.component.Name, Done: l.done}
	if l.resumed && (l.hasPositions || len(l.partitions) > 0) {
		c.Positions = map[string]checkpoint.Position{}
	}
	l.forgetGone()
	ids := l.letters
	l.cuts, l.letters, l.emittedAtCut = l.cuts+1, nil, l.task.count.emitted
	for name, p := range l.partitions {
		l.takeNote(p)
		if p.moved {
			ids, p.moved = append(ids, p.id), false
		}
		if l.resumed {
			c.Positions[name] = p.Position
		}
	}
	if n := l.task.note.Load(); n != nil && c.Positions != nil {
		c.Positions[n.partition] = checkpoint.Position{Next: 1, Note: n.text}
	}
	if len(ids) > 0 {
		l.toAck = append(l.toAck, cutIDs[ID]{l.cuts, ids})
	}
	if l.wait == forBarrier {
		l.wait = forCommit
	}
	return c
}

// commit acks the ids that the committed checkpoints cover. It leaves out the cuts that contain an input which is still
// parked, because the source must not consider a record done before it has reached a sink or the dead letters.
func (l *ledger[T, ID]) commit() {
	l.task.noteCommitted(l.emittedAtCut)
	l.dropForgotten()
	through := l.cuts
	if !l.task.component.Replays { // a parked dead letter is safe in the checkpoint, and must not be replayed again
		through -= int(l.task.worker.parkedFor.Load())
	}
	var ids []ID
	for ; len(l.toAck) > 0 && l.toAck[0].cut <= through; l.toAck = l.toAck[1:] {
		ids = append(ids, l.toAck[0].ids...)
	}
	switch {
	case l.wait != forCommit:
	case len(l.toAck) == 0:
		l.wait = noWait
	default:
		l.wait = forBarrier
	}
	for _, id := range ids {
		l.instance.Ack(id)
	}
}
