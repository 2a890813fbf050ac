package topology

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/engine"
	"github.com/topo/topo/internal/objects"
)

// Checkpoints is the store in which a topology with [State] keeps its checkpoints, under its name. It is a folder that
// all its hosts share, or s3://BUCKET/PREFIX, with the optional parameters endpoint and region.
//
// Alone, the default is [DataDir]. On a cluster it is the supervisors' --checkpoints.
func Checkpoints(url string) Setting {
	return Setting{func(t *Topology) error {
		t.checkpoints.Store = url
		_, err := objects.Open(url)
		return err
	}}
}

// CheckpointEvery is the time from one checkpoint to the next, and so about how much input a failure repeats. The
// default is 5 s. Nothing is written while nothing changes.
func CheckpointEvery(period time.Duration) Setting {
	return Setting{func(t *Topology) error { t.checkpoints.Every = period; return checkPeriod("CheckpointEvery", period) }}
}

// Forget lets a topology start from a checkpoint that has the named state ("bolt/state"), or the state or positions of
// the named component, although the program no longer does. Without it, a program that both lacks something of the
// checkpoint and has something new refuses to start, since that is how a change of name looks.
func Forget(names ...string) Setting {
	return Setting{func(t *Topology) error { t.checkpoints.Dropped = append(t.checkpoints.Dropped, names...); return nil }}
}

// Position is where a value lies in its source. A spout can take part in checkpoints if its ids are of this type, or
// have its method, and if it also has the method
//
//	Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error)
//
// Resume is called once, before Next, and only in a topology with [State]; its errors count as the factory's. saved has
// the Next of the last processed value of each partition, whichever task read it, and is nil on the very first run.
// Resume returns the partitions that this task will read, each with the offset at which it starts. No two tasks may
// read one partition. One that appears later need not be announced. A negative offset forgets one that is gone for good.
// A spout that returns nil and emits nothing leaves the checkpoint as it is, even as that of a very first run.
//
// A spout that has been resumed gets its acks only when a checkpoint is committed, and only for the last value of each
// partition, which stands for all before it.
//
// A partition can go on under a new name, as it must if its offsets go back. The ids then have the method
//
//	Replaces() string
//
// which gives the name that this task last used for it, or "". With the new name's first value the checkpoint forgets
// the old one, and the new one inherits its event time. A position can also carry a note: see [SavedNotes].
type Position struct {
	// Partition names a part of the source that is read in order.
	Partition string
	// Next is the offset at which reading goes on after the value. It is above zero, and grows within a partition.
	Next int64
}

// Position returns p, so that it can be a spout's id.
func (p Position) Position() Position { return p }

type (
	positioned interface{ Position() Position }
	replacer   interface{ Replaces() string }
	noter      interface{ Note() string }
	resumer    interface {
		Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error)
	}
)

var (
	resumeMethod = method{name: "Resume", signature: reflect.TypeFor[resumer]().Method(0).Type}

	errNoResume = errors.New("it cannot take part in checkpoints, which a topology with state needs: " +
		"it has no method Resume (see topology.Position)")
)

// SavedNotes returns, from the context of a spout's Resume, the notes on the saved positions, by partition.
//
// An id may have the method
//
//	Note() string
//
// for what an offset alone cannot say, such as which version of a log it is in. The checkpoint keeps the note of each
// partition's last value, until Resume gives that partition another offset.
func SavedNotes(ctx context.Context) map[string]string { return engine.SavedNotes(ctx) }

// textOf returns a function that calls an optional method of an id, or gives "" if it has none.
func textOf[ID, Has any](method func(Has) string) func(ID) string {
	return func(id ID) string {
		for _, v := range []any{id, &id} {
			if has, ok := v.(Has); ok {
				return method(has)
			}
		}
		return ""
	}
}

// locateSpout tells the engine how to find a value's position, or notes why the spout cannot be checkpointed.
func locateSpout[T, ID, S any](c *component) {
	switch id, spout, want := reflect.TypeFor[ID](), reflect.TypeFor[S](), reflect.TypeFor[positioned](); {
	case spout.Kind() != reflect.Interface && !spout.Implements(reflect.TypeFor[resumer]()):
		c.unresumable = errNoResume
	case reflect.PointerTo(id).Implements(want):
		engine.SetLocate(c.Component, func(_ *T, id *ID) engine.Position {
			return engine.Position(any(id).(positioned).Position())
		})
	case id.Implements(want): // a pointer or an interface
		engine.SetLocate(c.Component, func(_ *T, id *ID) engine.Position {
			return engine.Position(any(*id).(positioned).Position())
		})
	default:
		c.unresumable = fmt.Errorf("it cannot take part in checkpoints, which a topology with state needs: "+
			"its ids, of type %s, have no position (see topology.Position)", id)
	}
}

func (t *Topology) checkpointed() bool {
	return slices.ContainsFunc(t.components, func(c *component) bool { return len(c.States) > 0 })
}

// checkCheckpoints returns what keeps a topology with state from being checkpointed.
func (t *Topology) checkCheckpoints() error {
	if !t.checkpointed() {
		return nil
	}
	var errs []error
	for _, c := range t.components {
		errs = append(errs, c.named(c.unresumable))
		if c.MessageTimeout != 0 {
			errs = append(errs, c.named(errors.New("MessageTimeout replays single values, which would count twice in "+
				"the topology's state: leave it out")))
		}
	}
	return errors.Join(errs...)
}
