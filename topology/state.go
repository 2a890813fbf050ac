package topology

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/keyed"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// State names a map from keys to values that survives crashes, upgrades and changes in the number of tasks. Through all
// of these, each record affects the state exactly once.
//
// A State is only a name and holds no data, so it can be a package-level variable. Give it to a bolt with [Keep]. Each
// task of that bolt then has in memory the keys that the [Fields] grouping sends to it. Call the methods of State only
// from the bolt's methods, on their goroutine. A topology with any state is checkpointed: see [Checkpoints] and
// [Resumer].
//
// Values are stored by the names of their fields, so V may gain or lose fields from one version of a program to the
// next. To do both at once, see [Convert] and [Forget]. V may be any type that a stream can carry.
type State[K comparable, V any] struct{ spec *keyed.Spec }

// NewState declares a state. Checkpoints identify it by this name and the name of its bolt. The rules for the name are
// those of [New].
func NewState[K comparable, V any](name string) State[K, V] {
	return State[K, V]{keyed.Declare[K, V](name)}
}

// NewExpiringState is [NewState] for values that are deleted once they have not been written for the time to live.
func NewExpiringState[K comparable, V any](name string, ttl time.Duration) State[K, V] {
	s := NewState[K, V](name)
	s.spec.TTL, s.spec.Err = ttl, errors.Join(s.spec.Err, checkPeriod("a time to live of ", ttl))
	return s
}

func (s State[K, V]) table(c *Context) *keyed.Table[K, V] {
	return c.bolt.Store(s.spec).(*keyed.Table[K, V])
}

// Get returns a key's value, and whether it has one. Do not modify what the value refers to, such as a map inside it.
// Use [State.Update] for that.
func (s State[K, V]) Get(c *Context, key K) (V, bool) { return s.table(c).Get(key) }

// Put sets a key's value. It panics for a key that the grouping gives to another task.
//
// If the bolt's method then returns an error, the write is undone. The same goes for Update and Delete.
func (s State[K, V]) Put(c *Context, key K, value V) { s.table(c).Put(key, value) }

// Update returns a pointer to a key's value, which it creates as zero if need be. The value may be changed in place
// until the bolt's method returns:
//
//	*counts.Update(c, word)++
//
// A change inside a map, a slice or a pointer cannot be undone, so the first call that fails after such an Update
// restores the last checkpoint. The bolt then copies such values before each call, until ten minutes have passed
// without such a failure.
func (s State[K, V]) Update(c *Context, key K) *V { return s.table(c).Update(key) }

// Delete removes a key's value, if it has one.
func (s State[K, V]) Delete(c *Context, key K) { s.table(c).Delete(key) }

// All yields this task's keys and values, in no set order. The loop may write to the state.
func (s State[K, V]) All(c *Context) iter.Seq2[K, V] { return s.table(c).All() }

// Keep gives a bolt a state. The bolt's inputs must be grouped by [Fields] with keys of type K. An additional input may
// instead be grouped by [Stream.All].
func Keep[K comparable, V any](s State[K, V]) Option {
	return Option{apply: func(c *component) error { return c.keep(s.spec) }}
}

func (c *component) keep(spec *keyed.Spec) error {
	switch {
	case c.isSpout:
		return errors.New("state and timers are for bolts")
	case spec == nil:
		return errors.New("it is given a zero State or Timers: make them with NewState and NewTimers")
	case slices.ContainsFunc(c.States, func(s *keyed.Spec) bool { return s.Name == spec.Name }):
		return fmt.Errorf("it has two states or timers named %q: give each its own name", spec.Name)
	case spec.Err != nil:
		return fmt.Errorf("state %q: %w", spec.Name, spec.Err)
	}
	c.States = append(c.States, spec)
	return name.Check("state", spec.Name)
}

// checkState checks a bolt's states against its inputs. It must run after all inputs are subscribed.
func (c *component) checkState() error {
	var errs []error
	for _, spec := range c.States {
		byOther := func(key reflect.Type) bool { return key != spec.Key }
		switch {
		case len(c.keys) == 0 || slices.ContainsFunc(c.Inputs, scatters):
			return errors.New("a bolt with state needs each key in one task: group its inputs with topology.Fields")
		case slices.ContainsFunc(c.keys, byOther):
			errs = append(errs, fmt.Errorf("the keys of state %q are %s, and an input is grouped by %s: use one type",
				spec.Name, spec.Key, c.keys[slices.IndexFunc(c.keys, byOther)]))
		case spec.Kind == keyed.EventTimers && !c.Timed():
			errs = append(errs, fmt.Errorf("%q goes by event time, which needs topology.Watermarks on a spout above it",
				spec.Name))
		}
	}
	return errors.Join(errs...)
}

// scatters reports whether an input can send two values of one key to different tasks, other than by broadcast.
func scatters(in *engine.Input) bool {
	return in.Grouping != topov1.Grouping_GROUPING_FIELDS && in.Grouping != topov1.Grouping_GROUPING_ALL
}
