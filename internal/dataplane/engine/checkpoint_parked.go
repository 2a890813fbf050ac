package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/keygroup"
	"github.com/topo/topo/internal/encoding/stored"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A bolt takes no input while it settles for a barrier. If it waited there for its parked inputs, each bad record would
// stall the stream for all of its back-offs. So parked inputs are saved in the checkpoint, and the barrier passes at
// once. Only the spouts' acks wait for them: see ledger.commit.

// ParkedState names the shards in which a checkpoint has a bolt's parked inputs. No declared state can have that name.
const ParkedState = "(parked)"

// savedRunBytes is the size at which a snapshot starts a new run of saved inputs.
const savedRunBytes = 4 << 20

// savedInput is a parked input in a checkpoint. The names of its fields are part of the stored format.
type savedInput struct {
	Input, Type string // as in a dead letter
	Task        int
	Value       []byte
	Origin      uint64
	Tries       int
	Error       string
	EventTime   int64 // the bolt's event time, which decides whether the input is late
}

// freezeParked stops the retries so that a barrier can pass the parked inputs. In a drain the barrier waits for the
// retries instead, since no other checkpoint may follow.
func (b *Bolt) freezeParked() {
	b.parking.frozen = b.flow == flowing && !b.worker.stopping.Load() && !b.parking.unsavable
}

// saveParked prepares the parked inputs for a checkpoint, and reports whether the barrier may pass them.
func (b *Bolt) saveParked() bool {
	ps := &b.parking
	if !ps.frozen {
		return ps.len() == 0
	}
	for _, p := range ps.queue {
		if p.save == nil || p.saved != nil {
			continue // a parked timer is already in the state
		}
		err := Protect(func() error {
			saved, err := p.save()
			saved.Task, saved.EventTime = b.index, b.state.now(p)
			saved.Tries, saved.Error = p.countedFailures-p.doubted, errorText(p.cause)
			p.saved = &saved
			return err
		})
		if err != nil {
			p.saved, ps.unsavable, ps.frozen = nil, true, false
			return false
		}
	}
	return true
}

// snapshotParked adds the inputs that saveParked has prepared to a cut, and lets the retries continue.
func (b *Bolt) snapshotParked(cut *Cut) error {
	b.parking.frozen, b.parking.unsavable = false, false
	snapshot := keyed.Snapshot{Whole: true}
	inputs := slices.DeleteFunc(slices.Clone(b.parking.queue), func(p *parked) bool { return p.saved == nil })
	slices.SortFunc(inputs, func(p, q *parked) int { return int(p.order - q.order) })
	for len(inputs) > 0 {
		var rows []savedInput
		for size := 0; len(inputs) > 0 && size < savedRunBytes; inputs = inputs[1:] {
			inputs[0].timesSaved++
			cut.ParkedFor = max(cut.ParkedFor, inputs[0].timesSaved)
			row := inputs[0].saved
			rows, size = append(rows, *row), size+len(row.Value)+len(row.Error)+holdOverhead
		}
		run, err := stored.Marshal(rows)
		if err != nil {
			return err
		}
		snapshot.Runs = append(snapshot.Runs, run)
	}
	if len(snapshot.Runs) > 0 {
		cut.Done = false
		cut.Shards = append(cut.Shards, ShardCut{Snapshot: snapshot, Shard: checkpoint.Shard{
			Component: cut.Component, State: ParkedState, Shape: "inputs", From: b.state.scope.From, To: b.state.scope.To,
		}})
	}
	return nil
}

// restoreParked parks the inputs of one saved run again. Each input goes to the task that now owns it, and is skipped
// if that task is in another worker. b is any of the bolt's tasks in this worker.
func (b *Bolt) restoreParked(run []byte) error {
	var rows []savedInput
	if err := stored.Unmarshal(run, &rows); err != nil {
		return err
	}
	for _, row := range rows {
		err := fmt.Errorf("%s no longer has the input %.160q, of %.160s", b.component.Name, row.Input, row.Type)
		for i, in := range b.component.Inputs {
			if in.From.path() == row.Input && in.From.Type == row.Type {
				err = Protect(func() error { return b.receivers[i].restore(row) })
			}
		}
		if to := b.sibling(row.Task); err != nil && to != nil {
			to.park(&parked{cause: err, retry: func() {
				l := deadletter.Letter{
					Time: time.Now(), Component: to.component.Name, Task: to.index,
					Input: row.Input, Type: row.Type, Value: row.Value,
					Error: errorText(fmt.Errorf("%s; then it could not be tried again: %w", printable.Clip(row.Error, maxErrorText/2), err)),
				}
				l.ID = deadletter.IDOf(&l, row.Origin)
				to.deadLetter(l, nil, 0)
			}, save: func() (savedInput, error) { return row, nil }})
		}
	}
	return nil
}

// sibling returns the task of the same bolt with the given index, which may come from a run with more tasks. It returns
// nil if that task is in another worker.
func (b *Bolt) sibling(index int) *Bolt {
	placements := b.worker.layout.byName[b.component.Name]
	if t := b.worker.tasks[placements[max(index, 0)%len(placements)].id]; t != nil {
		return t.executor.(*Bolt)
	}
	return nil
}

func (r *receiverOf[T]) restore(row savedInput) error {
	var v T
	if err := stored.Unmarshal(row.Value, &v); err != nil {
		return err
	}
	c, index := r.bolt.component, row.Task
	switch in := c.Inputs[r.index]; in.Grouping {
	case topov1.Grouping_GROUPING_FIELDS:
		index = keygroup.Owner(keygroup.Of(in.route.(Route[T]).NewHash()(&v)), r.bolt.CountOf(c.Name))
	case topov1.Grouping_GROUPING_GLOBAL:
		index = 0
	}
	b := r.bolt.sibling(index)
	if b == nil {
		return nil
	}
	p := b.newParked(nil)
	p.countedFailures, p.failures, p.cause = row.Tries, row.Tries, errors.New(row.Error)
	p.watermarkInterval, p.restored, p.eventTime = b.intervals.present(), true, row.EventTime
	b.state.eventTime = min(b.state.eventTime, row.EventTime)
	b.receivers[r.index].(*receiverOf[T]).park(p, v, nil, row.Origin)
	return nil
}
