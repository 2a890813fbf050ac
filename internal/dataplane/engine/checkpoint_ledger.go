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

// ledger is what a spout's task keeps in a checkpointed topology: how far it has emitted each partition, and which ids
// to ack once a checkpoint has that. A replay spout has no partitions, so it keeps the id of every letter.
type ledger[T, ID any] struct {
	task     *Task
	instance SpoutInstance[T, ID] // as the factory built it, with its own Ack

	saved        map[string]checkpoint.Position // of all the component's tasks, as restored
	partitions   map[string]*partition[ID]
	last         *partition[ID]
	forgotten    []string // the partitions that the spout has called gone since the last commit
	letters      []ID
	cuts         int
	emittedAtCut uint64       // the task's count at the last
	toAck        []cutIDs[ID] // oldest first

	resumed      bool
	hasPositions bool       // Resume has given a map, if only an empty one
	wait         commitWait // the task emits nothing new until it is over
	exhausted    bool       // the present instance will return no more values
	done         bool
	bytes        int // of what the instance has given

	spoutTime[T]
}

// cutIDs are the ids that stand for what one cut has added to those before it.
type cutIDs[ID any] struct {
	cut int
	ids []ID
}

type partition[ID any] struct {
	name string
	checkpoint.Position
	id        ID   // of its last value
	moved     bool // since the last barrier
	noteStale bool // its Note is of an earlier value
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

// resume starts a new instance where the checkpoint, or the instance before it, left off. It takes over its Ack.
func (l *ledger[T, ID]) resume(ctx context.Context, instance *SpoutInstance[T, ID]) error {
	l.instance, l.bytes, l.exhausted = *instance, 0, false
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
		known[name] = p.Next
		if p.Note != "" {
			notes[name] = p.Note
		}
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

// SavedNotes returns the notes on the positions that come with ctx to a spout's Resume.
func SavedNotes(ctx context.Context) map[string]string {
	notes, _ := ctx.Value(notesKey{}).(map[string]string)
	return notes
}

// takeNote brings a partition's note up to its last value. That is left until it is needed, to keep it off the hot path.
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

// admit notes a value that is about to be emitted.
func (l *ledger[T, ID]) admit(r *root[T, ID], at Position) {
	t := l.task
	l.bytes += r.bytes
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

// succeed gives a new partition the event time of the one that it replaces, if any, and forgets that one.
func (l *ledger[T, ID]) replacePartition(p *partition[ID], id ID) {
	if l.instance.Replaces == nil {
		return
	}
	if name := l.instance.Replaces(id); name != "" && name != p.name {
		if old, err := l.partition(name); err == nil { // or else no partition has that name
			p.Progress, old.Next = old.Progress, -1
		}
	}
}

// forgetGone has the next checkpoint forget the partitions that the spout says are gone for good.
func (l *ledger[T, ID]) forgetGone() {
	if l.instance.GonePartitions == nil || !l.resumed {
		return
	}
	for _, name := range l.instance.GonePartitions() {
		if p, err := l.partition(name); err == nil { // or else no partition has that name
			p.Position = checkpoint.Position{Next: -1}
			l.forgotten = append(l.forgotten, name)
		}
	}
}

// dropForgotten frees the partitions that a checkpoint has forgotten. One that was restored stays, since the restored
// positions are shared and would otherwise count again.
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
	if len(ids) > 0 {
		l.toAck = append(l.toAck, cutIDs[ID]{l.cuts, ids})
	}
	if l.wait == forBarrier {
		l.wait = forCommit
	}
	return c
}

// commit acks what the checkpoints cover, but for those cuts since which some input has been parked. The source must
// not take a record for done that has yet to reach a sink or the dead letters.
func (l *ledger[T, ID]) commit() {
	l.task.noteCommitted(l.emittedAtCut)
	l.dropForgotten()
	through := l.cuts
	if !l.task.component.Replays { // a letter that is parked is safe in the checkpoint, and must not be replayed again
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
