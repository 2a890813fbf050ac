package topotest

import (
	"context"
	"reflect"
	"strings"

	"github.com/topo/topo/internal/dataplane/engine"
)

// Output collects values for the test to check. They are copies, so the test may change them.
type Output[T any] struct {
	tt     *Tester
	values []T // guarded by the Tester's mutex
}

// Take returns the values that have arrived since the last call. Values from one task are in order, and so are values
// caused by different values of a Send.
func (o *Output[T]) Take() []T {
	o.tt.mu.Lock()
	defer o.tt.mu.Unlock()
	values := o.values
	o.values = nil
	return values
}

func (o *Output[T]) add(from *engine.Stream, v T) {
	if copied, err := from.Copy(v); err == nil { // streamChecker reports a failure
		v = copied.(T)
	}
	o.tt.mu.Lock()
	defer o.tt.mu.Unlock()
	o.values = append(o.values, v)
}

// Collect records everything that is emitted on a stream. The stream's subscribers still get the values. Name the
// stream by its component, or as "component/Field" if the component emits on a struct of streams. The stream then
// counts as read, so a window's late values come here instead of becoming dead letters.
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

// Sink replaces a bolt whose inputs are of type T, such as one that writes to a database. It records and acks each
// input, and emits nothing.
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
