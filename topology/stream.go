package topology

import (
	"fmt"
	"reflect"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
)

const defaultStream = "default"

// Stream is an output of a component. Its grouping methods wire the graph, and the bolt that owns it emits on it.
//
// The emit methods may be called only from that bolt's methods, on their goroutine. They block while the receivers are
// far behind. They panic if a value cannot be sent, because it is too large or its marshaller fails.
type Stream[T any] struct{ hiddenStream }

// hiddenStream lets package window see whether a stream has watermarks, and whether a bolt reads it.
type hiddenStream = opaque.Field[*engine.Stream]

func (s Stream[T]) stream() *engine.Stream { return opaque.Unwrap(s.hiddenStream) }

// Emit sends v to the stream's subscribers. In Execute, v is anchored to the input: the input's trees are not complete
// until v has been processed too. In Tick, Idle and Flush it has no anchor; see [Stream.EmitAnchored].
func (s Stream[T]) Emit(c *Context, v T) { engine.Emit(c.bolt, s.stream(), v) }

// EmitDirect is Emit for a stream that has subscribers with the [Stream.Direct] grouping. In each such subscriber, the
// task with the given index gets v. [Task.CountOf] returns the number of tasks. Other subscribers get v by their own
// groupings.
func (s Stream[T]) EmitDirect(c *Context, task int, v T) {
	engine.EmitDirect(c.bolt, s.stream(), task, v)
}

// EmitAnchored sends v anchored to the given held inputs, and to no other. If v fails, all their trees fail.
//
// A value without an anchor is not replayed. It is dead-lettered at its first failure other than an outage, and it can
// be lost when a worker dies or the connection between two workers breaks.
func (s Stream[T]) EmitAnchored(c *Context, v T, anchors ...Held) {
	engine.EmitAnchored(c.bolt, s.stream(), v, anchors, func(h Held) engine.Held { return h.held })
}

// declarer is a *Stream of any type.
type declarer interface {
	declare(c *component, name string)
	// declares guards against a struct that only embeds a Stream, and so has its methods.
	declares(t reflect.Type) bool
}

func (*Stream[T]) declares(t reflect.Type) bool { return t == reflect.TypeFor[Stream[T]]() }

func (s *Stream[T]) declare(c *component, name string) {
	stream, err := engine.AddStream[T](c.Component, name)
	s.hiddenStream = opaque.Wrap(stream)
	if err != nil {
		c.refuse(fmt.Errorf("stream %q: %w", name, err))
	}
}

// declareOut declares the streams of a bolt's Out, which out points to, and fills them in.
func declareOut(c *component, out any) {
	v := reflect.ValueOf(out).Elem()
	if s, ok := asStream(v); ok {
		s.declare(c, defaultStream)
		return
	}
	if v.Kind() != reflect.Struct {
		c.refuse(fmt.Errorf("its output is a %s: make it a topology.Stream, topology.None, or a struct of streams", v.Type()))
		return
	}
	for field, value := range v.Fields() {
		if s, ok := asStream(value); ok {
			s.declare(c, field.Name)
		} else {
			c.refuse(fmt.Errorf("field %s of its output %s must be an exported topology.Stream", field.Name, v.Type()))
		}
	}
}

func asStream(v reflect.Value) (declarer, bool) {
	if !v.CanSet() {
		return nil, false
	}
	s, ok := v.Addr().Interface().(declarer)
	return s, ok && v.Kind() == reflect.Struct && s.declares(v.Type())
}
