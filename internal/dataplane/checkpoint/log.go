package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/fence"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/storage/objects"
)

// Log is one owner's handle on a topology's checkpoints. Only Pin and Save are safe for concurrent use. After an
// outage, any method can be called again.
//
// Records are numbered, and an owner writes each under the number after its last. A new owner fences the old one by
// taking the next number with a claim record, so the old owner's next commit finds its number taken. A taken number may
// have been garbage-collected since, so each write is also checked to be the highest in the store.
type Log struct {
	store objects.Store
	owner Owner
	claim int64
	last  int64

	kept    []*Checkpoint // oldest first; none is known to be damaged
	damage  []error       // why newer checkpoints cannot be used, newest first
	lineage string
	names   []string // the listing of the store at the last write
	stateID string
	// firstTimeline is the timeline of the attempts that start from no checkpoint.
	firstTimeline string

	pinned sync.Map      // its keys are a **Checkpoint for each call of Pin
	saving chan struct{} // a semaphore, held while a savepoint is written
}

// Open takes the log over from its previous owner, unless that owner is a later epoch of the same cluster.
func Open(ctx context.Context, store objects.Store, owner Owner) (*Log, error) {
	l := &Log{store: store, owner: owner, stateID: rand.Text(), firstTimeline: deadletter.NewID(), saving: make(chan struct{}, 1)}
	for {
		err := l.take(ctx)
		if err == nil {
			return l, l.load(ctx)
		}
		if !errors.Is(err, errOvertaken) {
			return nil, err
		}
	}
}

var errOvertaken = errors.New("another run has taken the checkpoints over")

func recordName(number int64) string { return fmt.Sprintf("%012d%s", number, recordSuffix) }

// numberOf returns the number that starts the name of a record, a part or a half-written record. It returns false for
// any other name.
func numberOf(name string) (int64, bool) {
	digits, _, _ := strings.Cut(name, ".")
	number, err := strconv.ParseInt(digits, 10, 64)
	return number, err == nil && len(digits) == 12 && (name == recordName(number) ||
		strings.HasSuffix(name, partSuffix) || strings.HasSuffix(name, objects.Unfinished))
}

// records returns the numbers of the records, newest first.
func records(names []string) []int64 {
	var numbers []int64
	for _, name := range slices.Backward(names) {
		if number, ours := numberOf(name); ours && name == recordName(number) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func read(ctx context.Context, store objects.Store, number int64) (*Checkpoint, error) {
	data, err := store.Get(ctx, recordName(number))
	if err != nil {
		return nil, err
	}
	c, err := decode(data)
	if err == nil && c.Number != number {
		err = fmt.Errorf("%w: its record is that of checkpoint %d", ErrDamaged, c.Number)
	}
	if err != nil {
		return nil, fmt.Errorf("checkpoint %d in %s: %w", number, store, err)
	}
	return c, nil
}

func (l *Log) take(ctx context.Context) error {
	names, err := l.store.List(ctx)
	if err != nil {
		return err
	}
	if l.owner.Checkpointed {
		if err := l.recognise(ctx, names); err != nil {
			return err
		}
	}
	l.last = highest(names)
	for _, number := range records(names) {
		c, err := read(ctx, l.store, number)
		if errors.Is(err, ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if c.Owner.Cluster == l.owner.Cluster && c.Owner.Epoch > l.owner.Epoch {
			return refusef("%w: epoch %d has the checkpoints in %s, and this worker is of epoch %d",
				fence.ErrDisplaced, c.Owner.Epoch, l.store, l.owner.Epoch)
		}
		l.stateID = cmp.Or(c.StateID, l.stateID)
		l.inheritTimeline(c)
		break
	}
	claim, err := l.append(ctx, &Checkpoint{
		Claim: true, Time: time.Now().UTC(),
		Letters: &deadletter.Timeline{ID: l.firstTimeline}, Content: Content{StateID: l.stateID},
	})
	if err != nil {
		return err
	}
	l.claim = l.last
	if err = l.store.Create(ctx, recordName(l.claim), claim); err == nil {
		return refusef("%s ignores conditional writes (If-None-Match), so a superseded worker could commit there: "+
			"use a store that has them", l.store)
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// recognise refuses a store that cannot be the one in which the deployment has taken checkpoints. It runs before the
// claim is written, so that nothing is left in the wrong place.
//
// The right store has a checkpoint, and a record written by the deployment. These may be different records, because a
// deployment that has changed nothing has written only claims. A damaged record could be either, so it is accepted.
func (l *Log) recognise(ctx context.Context, names []string) error {
	var restorable, visited bool
	for _, number := range records(names) {
		switch c, err := read(ctx, l.store, number); {
		case errors.Is(err, ErrDamaged):
			return nil
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		default:
			restorable, visited = restorable || !c.Claim, visited || c.Owner.Deployment == l.owner.Deployment
		}
		if restorable && visited {
			return nil
		}
	}
	return l.owner.missingFrom(l.store)
}

func (o Owner) missingFrom(store objects.Store) error {
	return refusef("the topology has taken checkpoints, and %s on the host %s has none of them\n"+
		"Mount the store there, or give every supervisor the same --checkpoints. To do without that state, "+
		"`topo kill` the topology and submit it again", store, o.Host)
}

// load reads the records before the claim, and deletes earlier claims, which a crash loop would pile up.
func (l *Log) load(ctx context.Context) error {
	var undone []int64
	for _, number := range records(l.names)[1:] {
		switch c, err := read(ctx, l.store, number); {
		case errors.Is(err, ErrDamaged):
			if len(l.kept) == 0 { // damage to an older checkpoint only costs a fallback, and is not reported
				l.damage = append(l.damage, err)
			}
		case errors.Is(err, fs.ErrNotExist): // the previous owner has just collected it
		case err != nil:
			return err
		case c.Claim:
			if err := l.store.Delete(ctx, recordName(number)); err != nil {
				return err
			}
		case l.owner.undoes(c):
			undone = append(undone, number)
		case len(l.kept) == 0:
			l.kept, l.lineage = []*Checkpoint{c}, c.Lineage
		case c.Lineage == l.lineage:
			l.kept = slices.Insert(l.kept, 0, c)
		}
	}
	return l.discard(ctx, undone)
}

// append writes the next record, and returns its bytes.
func (l *Log) append(ctx context.Context, c *Checkpoint) ([]byte, error) {
	c.Number, c.Owner = l.last+1, l.owner
	data, err := c.encode()
	if err != nil {
		return nil, Refusal{err}
	}
	if err = l.store.Create(ctx, recordName(c.Number), data); errors.Is(err, fs.ErrExist) {
		var found []byte // may be this very record, if the reply to an earlier try was lost
		if found, err = l.store.Get(ctx, recordName(c.Number)); err == nil && !bytes.Equal(found, data) {
			err = errOvertaken
		}
	}
	if err != nil {
		return nil, err
	}
	if l.names, err = l.store.List(ctx); err != nil {
		return nil, err
	}
	if newest := highest(l.names); newest < c.Number {
		return nil, fmt.Errorf("%s does not list the record that was just written to it", l.store)
	} else if newest > c.Number {
		return nil, errOvertaken
	}
	if !c.Claim {
		if err := l.withdrawIfStray(ctx, c.Number); err != nil {
			return nil, err
		}
	}
	l.last = c.Number
	return data, nil
}

// Claim is the number of the record by which the log was taken over. NewPart needs it.
func (l *Log) Claim() int64 { return l.claim }

// StateID returns the id that the content of each new checkpoint must carry.
func (l *Log) StateID() string { return l.stateID }

// Latest returns the checkpoint to restore, or nil if there has never been one. If all checkpoints are damaged, it
// returns a Refusal, so that the topology does not silently start empty.
func (l *Log) Latest() (*Checkpoint, error) {
	switch {
	case len(l.kept) > 0:
		return l.kept[len(l.kept)-1], nil
	case len(l.damage) > 0:
		return nil, refusef("no checkpoint can be restored: %w\nPut the damaged files back. Or stop the topology, and start it "+
			"again: from a savepoint, or with no state once you have removed %s", l.Damage(), l.store)
	}
	return nil, nil
}

// Reject discards the latest checkpoint, because one of its parts is damaged.
func (l *Log) Reject(cause string) {
	last := len(l.kept) - 1
	l.damage = append(l.damage, fmt.Errorf("checkpoint %d in %s: %s", l.kept[last].Number, l.store, cause))
	l.kept = l.kept[:last]
}

// Damage says which checkpoints were skipped and why. It is nil if none was.
func (l *Log) Damage() error { return errors.Join(l.damage...) }

// Commit makes c, whose parts must already be written, the latest checkpoint. It fills in c's number, owner and
// lineage.
//
// The error is ErrDamaged if any of its parts, new or old, is not in the store. A store that has vanished is an outage.
func (l *Log) Commit(ctx context.Context, c *Checkpoint) error {
	c.Lineage = l.lineage
	err := l.checkBeforeCommit(ctx, c)
	if err == nil {
		_, err = l.append(ctx, c)
	}
	if errors.Is(err, errOvertaken) {
		return refusef("%w: %w in %s; two topologies of one name need two stores", fence.ErrDisplaced, err, l.store)
	} else if err != nil {
		return err
	}
	if err := l.checkParts(ctx, c, l.names); err != nil {
		return fmt.Errorf("checkpoint %d in %s: %w", c.Number, l.store, err)
	}
	l.kept = append(l.kept, c)
	return nil
}

// Peek returns the checkpoint that an owner would restore if it took the log over now, or nil if there is none.
// Peek writes nothing, so the current owner continues, and may garbage-collect that checkpoint at any time.
func Peek(ctx context.Context, store objects.Store, owner Owner) (*Checkpoint, error) {
	const listings = 10 // a listing is stale if the current owner has collected all the records in it
	for range listings {
		names, err := store.List(ctx)
		if err != nil {
			return nil, err
		}
		collected := false
		for _, number := range records(names) {
			switch c, err := read(ctx, store, number); {
			case errors.Is(err, fs.ErrNotExist):
				collected = true
			case err != nil: // damage too: only a real start, which reads the parts, can choose what to fall back to
				return nil, err
			case !c.Claim && !owner.undoes(c):
				return c, nil
			}
		}
		switch {
		case collected:
		case owner.Checkpointed:
			return nil, owner.missingFrom(store)
		default:
			return nil, nil
		}
	}
	return nil, errors.New("the checkpoints are replaced faster than they can be read")
}
