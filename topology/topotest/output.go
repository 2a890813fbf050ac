package topotest

import (
	"context"
	"reflect"
	"strings"

	"github.com/topo/topo/internal/dataplane/engine"
)

// Output gathers values for the test to look at. They are copies, which it may change.
type Output[T any] struct {
	tt     *Tester
	values []T // under the tester's lock
}

// Take returns the values that have come since the last call. Those of one task are in their order, and so are those
// that different values of a Send have caused.
func (o *Output[T]) Take() []T {
	o.tt.mu.Lock()
	defer o.tt.mu.Unlock()
	values := o.values
	o.values = nil
	return values
}

func (o *Output[T]) add(from *engine.Stream, v T) {
	if copied, err := from.Copy(v); err == nil { // if not, the stream's watch reports it
		v = copied.(T)
	}
	o.tt.mu.Lock()
	defer o.tt.mu.Unlock()
	o.values = append(o.values, v)
}

// Collect gathers all that is emitted on a stream, whose subscribers still get it. The stream is named by its
// component, or as "component/Field" if that emits on a struct of streams. It then counts as read, so a window's late
// values come here instead of becoming dead letters.
func Collect[T any](tt *Tester, stream string) *Output[T] {
	tt.t.Helper()
	tt.mustNotHaveStarted("Collect")
	component, _, _ := strings.Cut(stream, "/")
	var names []string
	for _, s := range tt.component(component).Streams {
		if w := tt.streams[s]; w != nil && nameOf(s) == stream {
			mustCarry[T](tt, s)
			s.Read = true
			o := &Output[T]{tt: tt}
			w.outputs = append(w.outputs, func(v any) { o.add(s, v.(T)) })
			return o
		}
		names = append(names, nameOf(s))
	}
	if names == nil {
		tt.t.Fatalf("topotest: %q emits nothing: to see what it gets, use Sink", component)
	}
	tt.t.Fatalf("topotest: %q emits no stream %q, only %s", component, stream, strings.Join(names, ", "))
	return nil
}

// Sink takes the place of a bolt whose inputs are of type T, such as one that writes to a database. It gathers and acks
// each input, and emits nothing.
func Sink[T any](tt *Tester, bolt string) *Output[T] {
	tt.t.Helper()
	c := tt.bolt(bolt)
	for _, in := range c.Inputs {
		mustCarry[T](tt, in.From)
	}
	tt.replace(c, "Sink")
	o := &Output[T]{tt: tt}
	engine.SetBolt(c, func(context.Context, *engine.Bolt) (*engine.BoltInstance, error) {
		instance := new(engine.BoltInstance)
		for _, in := range c.Inputs {
			instance.Handlers = append(instance.Handlers, func(v T) error { o.add(in.From, v); return nil })
		}
		return instance, nil
	})
	return o
}

func mustCarry[T any](tt *Tester, s *engine.Stream) {
	tt.t.Helper()
	if !engine.Carries[T](s) {
		tt.t.Fatalf("topotest: the values of %q are %s, not %s", nameOf(s), s.Type, reflect.TypeFor[T]())
	}
}

func nameOf(s *engine.Stream) string {
	return strings.TrimPrefix(strings.TrimSuffix(s.Owner.Name+"/"+s.Name, "/default"), "/")
}
