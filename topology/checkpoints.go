package topology

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/objects"
)

// Checkpoints sets the store in which a topology with [State] keeps its checkpoints, below the topology's name. url is
// a folder that all hosts share, or s3://BUCKET/PREFIX with the optional parameters endpoint, region, sse and kms_key.
// With or without state, the store also gets a copy of the dead letters, so that they outlive their host's disk.
//
// In a standalone run the default is [DataDir]. On a cluster it is the store that the supervisors were given.
func Checkpoints(url string) Setting {
	return Setting{func(t *Topology) error {
		t.checkpoints.Store = url
		_, err := objects.Open(url)
		return err
	}}
}

// CheckpointEvery sets the time between checkpoints, which is roughly how much input is processed again after a
// failure. The default is 5 s. Nothing is written while nothing changes.
func CheckpointEvery(period time.Duration) Setting {
	return Setting{func(t *Topology) error { t.checkpoints.Every = period; return checkPeriod("CheckpointEvery", period) }}
}

// Forget lets a topology start from a checkpoint although that loses data, which is otherwise refused. A name is one of
//
//	"bolt/state"          a state that the program no longer has; for a window, with its timers
//	"component"           all such states of a bolt, or the positions of a spout that another has replaced
//	"bolt/state/Field"    a field, at any depth, that is removed in a version that also adds one, as in a rename
//
// The error that refuses the start lists the names to use. Forget never empties a state that the program still has.
func Forget(names ...string) Setting {
	return Setting{func(t *Topology) error { t.checkpoints.Forget = append(t.checkpoints.Forget, names...); return nil }}
}

// Convert keeps state whose type has changed, as when a field is renamed, moved or given another type:
//
//	topology.Convert(func(old struct{ Total int }) Balance { return Balance{Sum: float64(old.Total)} })
//
// New is the type of a state's values, or any type within them, such as a field or a window's accumulator. At a
// restore, a stored value in the place of a New is converted if it has exactly the fields and types of Old, and not
// those of New. No value is therefore converted twice, and the setting can stay in the program. Give one Convert for
// each older type.
//
// The function may be called more than once for a value, so its result must depend on its argument alone.
func Convert[Old, New any](convert func(Old) New) Setting {
	return Setting{func(t *Topology) error {
		if convert == nil {
			return errors.New("topology.Convert needs a function")
		}
		conversion, err := stored.NewConversion(convert)
		if err != nil {
			return fmt.Errorf("topology.Convert: %w", err)
		}
		t.checkpoints.Conversions = append(t.checkpoints.Conversions, conversion)
		return nil
	}}
}

// CheckpointStore returns the URL of the topology's checkpoints and the id of its state, or empty strings if the
// topology has no state. The id survives restarts, upgrades and savepoints. An empty store gets a new id.
//
// If a spout also commits offsets to its source, it should store stateID with them. A run with no checkpoint starts from
// those offsets. If the id that is stored with them differs from stateID, the state that counted the earlier records is
// missing.
func (t Task) CheckpointStore() (url, stateID string) { return t.task().CheckpointStore() }

// MovedFrom reports whether none of the component's tasks runs on any of the hosts, which are values of [Task.HostID].
// A spout that reads a host's own files, and whose saved positions are all from such hosts, should refuse to start,
// since it may read the same records again.
//
// It returns false if the move is intended: the topology was submitted with the option to forget its hosts, or the
// component runs [OnEachHost] and was not submitted from a savepoint.
func (t Task) MovedFrom(hosts []string) bool { return t.task().MovedFrom(hosts) }

// Position is where a value lies in its source. A spout can use it as its id type, or have its own ids implement
// [Positioner]. See [Resumer] for how checkpoints use positions.
type Position struct {
	// Partition names a part of the source that is read in order.
	Partition string
	// Next is the offset at which reading goes on after the value. It is above zero, and grows within a partition.
	Next int64
}

// Position returns p, so that it can be a spout's id.
func (p Position) Position() Position { return p }

var errNoResume = errors.New("it cannot take part in checkpoints, which a topology with state needs: " +
	"it has no method Resume (see topology.Resumer)")

// SavedNotes returns the notes of the saved positions, by partition. ctx must be the context of a spout's Resume.
// Only a spout whose ids implement [Noter] needs it.
func SavedNotes(ctx context.Context) map[string]string { return engine.SavedNotes(ctx) }

// textOf returns a function that calls an optional method of an id, or returns "" if the id lacks the method.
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

// locateSpout tells the engine how to get a position from an id, or records why the spout cannot be checkpointed.
func locateSpout[T, ID, S any](c *component) {
	switch id, want := reflect.TypeFor[ID](), reflect.TypeFor[Positioner](); {
	case reflect.PointerTo(id).Implements(want):
		method, _ := reflect.PointerTo(id).MethodByName("Position") // looked up once: a type assertion per value is slow
		position := method.Func.Interface().(func(*ID) Position)
		engine.SetLocate(c.Component, func(_ *T, id *ID) engine.Position { return engine.Position(position(id)) })
	case id.Implements(want): // a pointer or an interface
		engine.SetLocate(c.Component, func(_ *T, id *ID) engine.Position {
			return engine.Position(any(*id).(Positioner).Position())
		})
	default:
		c.unresumable = fmt.Errorf("it cannot take part in checkpoints, which a topology with state needs: "+
			"its ids, of type %s, have no position (see topology.Position)", id)
		if identify := c.identify; identify != nil { // without checkpoints, a position serves only the ids of dead letters
			engine.SetLocate(c.Component, func(v *T, _ *ID) engine.Position { return engine.Position{Next: int64(identify(v))} })
		}
	}
	switch id, want := reflect.TypeFor[ID](), reflect.TypeFor[StableNamer](); {
	case reflect.PointerTo(id).Implements(want):
		engine.SetStableName(c.Component, func(id *ID) string { return any(id).(StableNamer).StableName() })
	case id.Implements(want):
		engine.SetStableName(c.Component, func(id *ID) string { return any(*id).(StableNamer).StableName() })
	}
	if spout := reflect.TypeFor[S](); spout.Kind() != reflect.Interface && !spout.Implements(reflect.TypeFor[Resumer]()) {
		c.unresumable = errNoResume
	}
}

func (t *Topology) checkpointed() bool {
	return slices.ContainsFunc(t.components, func(c *component) bool { return len(c.States) > 0 })
}

// checkCheckpoints returns the mistakes that keep the topology from being checkpointed.
func (t *Topology) checkCheckpoints() error {
	var errs []error
	if errors.Join(t.errs...) == nil { // after a mistake, a state may be missing
		_, err := recovery.Declare(t.checkpoints, t.engineComponents())
		errs = append(errs, err)
	}
	if !t.checkpointed() {
		return errors.Join(errs...)
	}
	for _, c := range t.components {
		errs = append(errs, c.named(c.unresumable))
		if c.MessageTimeout != 0 {
			errs = append(errs, c.named(errors.New("MessageTimeout replays single values, which would count twice in "+
				"the topology's state: leave it out")))
		}
	}
	return errors.Join(errs...)
}
