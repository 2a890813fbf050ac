// Package keyed holds the keyed state and the timers of one task, in memory, and turns them into snapshots and back.
//
// It does no I/O and reads no clock. Everything that shares a Scope belongs to one goroutine.
package keyed

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/keygroup"
	"github.com/topo/topo/internal/encoding/stored"
)

// Kind says whether a piece of state has values or timers.
type Kind string

// Checkpoints store these strings, so they must not change.
const (
	Values           Kind = "values"
	EventTimers      Kind = "event timers"
	ProcessingTimers Kind = "processing timers"
)

// Spec is a declared piece of state. Each task of its bolt makes a Store from it.
type Spec struct {
	Name       string
	Kind       Kind
	Key, Value reflect.Type
	// TTL is how long a value lasts after its last write. Zero means for ever.
	TTL time.Duration
	// Err is set if the key or value type cannot be used for state.
	Err error

	newStore func(*Spec, *Scope) Store
}

// Scope is the context that a task shares with its stores.
type Scope struct {
	// The task owns the key groups from From up to, but not including, To.
	From, To int
	// Call differs for each call of the bolt. Rollback undoes the writes made since it changed.
	Call uint64
	// Timer says that the present call was made for a timer.
	Timer bool
	// Now is the time, in nanoseconds since 1970.
	Now int64
}

// Store is a Table or a Timers, with its types hidden.
type Store interface {
	// Len returns the number of keys, including expired keys that have not been swept yet.
	Len() int
	// Written reports whether the present call has written.
	Written() bool
	// Rollback undoes the present call's writes. It returns false if it cannot.
	Rollback() bool
	// KeepCopies says whether a value that can be changed in place is copied before the bolt gets it, separately for
	// timer calls and for all other calls. With copies, Rollback never returns false.
	KeepCopies(inTimers, inOthers bool)
	// Snapshot encodes either the changes since the last snapshot or the whole store. The first snapshot is always
	// whole.
	Snapshot() (Snapshot, error)
	// Rewrite makes the next snapshot whole.
	Rewrite()
	// Load applies one run of a snapshot, and skips the keys that the task does not own.
	Load(run []byte) error
}

// NewStore returns an empty store.
func (s *Spec) NewStore(scope *Scope) Store { return s.newStore(s, scope) }

// Declare returns the spec of a *Table[K, V].
func Declare[K comparable, V any](name string) *Spec {
	spec, newTable := declare[K, V](name, Values)
	spec.newStore = func(s *Spec, scope *Scope) Store { return newTable(s, scope) }
	return spec
}

// DeclareTimers returns the spec of a *Timers[K].
func DeclareTimers[K comparable](name string, kind Kind) *Spec {
	spec, newTable := declare[K, int64](name, kind)
	spec.newStore = func(s *Spec, scope *Scope) Store { return newTimers(newTable(s, scope)) }
	return spec
}

func declare[K comparable, V any](name string, kind Kind) (*Spec, func(*Spec, *Scope) *Table[K, V]) {
	hash, keyErr := keygroup.Hasher[K]()
	rows, rowsErr := stored.RowsOf[K, V]()
	wire, _ := codec.For[V]() // RowsOf has already reported any type that the codec refuses
	spec := &Spec{Name: name, Kind: kind, Key: reflect.TypeFor[K](), Value: reflect.TypeFor[V](), Err: errors.Join(keyErr, rowsErr)}
	return spec, func(s *Spec, scope *Scope) *Table[K, V] {
		return &Table[K, V]{
			spec: s, scope: scope, hash: hash, detach: keygroup.Detacher[K](), rows: rows, wire: wire,
			flat: isFlat(reflect.TypeFor[V]()), slots: map[K]int32{}, last: -1, deltas: maxDeltas,
		}
	}
}

// Shape describes what must match between the spec and a checkpoint's state: the kind, and the parts of the key type
// that determine a key's hash and its stored form.
func (s *Spec) Shape() string { return fmt.Sprintf("%s by %s", s.Kind, keyShape(s.Key)) }

func keyShape(t reflect.Type) string {
	if name := keygroup.AddressName(t); name != "" {
		return name
	}
	switch t.Kind() {
	case reflect.String, reflect.Bool:
		return t.Kind().String()
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), keyShape(t.Elem()))
	case reflect.Struct:
		var fields []string
		for f := range t.Fields() {
			fields = append(fields, f.Name+" "+keyShape(f.Type))
		}
		return "{" + strings.Join(fields, "; ") + "}"
	default:
		return "integer"
	}
}

// isFlat reports whether a copy of a value of type t shares no mutable memory with the original.
func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface:
		return false
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if !isFlat(f.Type) {
				return t == reflect.TypeFor[time.Time]()
			}
		}
	}
	return true
}
