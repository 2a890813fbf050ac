package codec

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// AppendMarshalled appends the marshalled bytes of the value at p, which is a Proto or a Binary. A panic in its
// marshaller becomes an error. The caller must know that the value is not cyclic.
func (t *Type) AppendMarshalled(dst []byte, p unsafe.Pointer) (_ []byte, err error) {
	defer t.explain("marshal", &err)
	v := reflect.NewAt(t.Go, p).Interface()
	if t.Kind == Proto {
		return proto.MarshalOptions{AllowPartial: true}.MarshalAppend(dst, v.(proto.Message))
	}
	// An appender sees only the spare room, so a faulty one cannot touch the values before it.
	b, err := t.methods.marshal(v, dst[len(dst):])
	return append(dst, b...), err
}

// Unmarshal is the inverse of AppendMarshalled. A Binary may keep data, although its contract forbids that, so
// callers give it a copy.
func (t *Type) Unmarshal(data []byte, p unsafe.Pointer) (err error) {
	defer t.explain("unmarshal", &err)
	v := reflect.NewAt(t.Go, p).Interface()
	if t.Kind == Proto {
		return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, v.(proto.Message))
	}
	return t.methods.unmarshal(v, data)
}

// explain, when deferred, adds the type's name to *err, and turns a panic into such an error.
func (t *Type) explain(verb string, err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
	if *err != nil {
		*err = fmt.Errorf("%s %s: %w", verb, t.Go, *err)
	}
}

func (t *Type) encodeBinary(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
	// The length comes first but is known last: leave one byte for it, and make room if it needs more.
	start := len(dst)
	dst, err := t.AppendMarshalled(append(dst, 0), p)
	if err != nil {
		return nil, err
	}
	if len(dst) > lim.end {
		return nil, ErrTooLarge
	}
	var buf [binary.MaxVarintLen64]byte
	return slices.Replace(dst, start, start+1, appendLength(buf[:0], len(dst)-start-1)...), nil
}

func (t *Type) encodeProto(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
	size, err := t.messageSize(p, lim.depth)
	if err != nil {
		return nil, err
	}
	if len(dst)+size > lim.end {
		return nil, ErrTooLarge
	}
	return t.AppendMarshalled(appendLength(dst, size), p)
}

func (t *Type) decodeMarshalled(a *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
	block, rest, err := readBlock(src)
	if err != nil {
		return nil, err
	}
	if t.Kind == Binary { // its method may keep the bytes
		block = a.bytes(block)
	}
	return rest, t.Unmarshal(block, p)
}

// isMessage reports whether *rt is a generated protobuf message, and not a struct that embeds one.
func isMessage(rt reflect.Type) (is bool) {
	m, ok := reflect.New(rt).Interface().(proto.Message)
	if !ok {
		return false
	}
	// The method panics if it is promoted through a nil pointer or interface, which also answers the question.
	defer func() { _ = recover() }()
	r := m.ProtoReflect()
	return r.Descriptor() != nil && reflect.TypeOf(r.Interface()) == reflect.TypeOf(m)
}

// nests reports whether messages of type m can nest without bound. open holds the types visited so far, with true for
// the types that enclose m.
func nests(m protoreflect.MessageDescriptor, open map[protoreflect.FullName]bool) bool {
	if encloses, met := open[m.FullName()]; met {
		return encloses
	}
	open[m.FullName()] = true
	for i := range m.Fields().Len() {
		if child := m.Fields().Get(i).Message(); child != nil && nests(child, open) {
			return true
		}
	}
	open[m.FullName()] = false
	return m.ExtensionRanges().Len() > 0
}

// messageSize returns the encoded size of the message at p. The protobuf runtime would overflow the stack on a
// cyclic message, so one that could be cyclic is walked first.
func (t *Type) messageSize(p unsafe.Pointer, depth int) (int, error) {
	m := reflect.NewAt(t.Go, p).Interface().(proto.Message)
	if t.nests {
		var w messageWalk
		if !w.visit(m.ProtoReflect(), depth) {
			return 0, w.err
		}
	}
	return proto.Size(m), nil
}

// maxMessages bounds the walk over a message that shares its parts. That many would take well over MaxBytes of memory.
const maxMessages = 1 << 21

var errTooManyMessages = fmt.Errorf("%w (it holds more than %d protobuf messages)", ErrTooLarge, maxMessages)

type messageWalk struct {
	messages int
	err      error
}

// visit reports whether m and all the messages in it are within the limits.
func (w *messageWalk) visit(m protoreflect.Message, depth int) bool {
	w.messages++
	switch {
	case depth > MaxDepth:
		w.err = ErrTooDeep
		return false
	case w.messages > maxMessages:
		w.err = errTooManyMessages
		return false
	}
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.Message() == nil, f.IsMap() && f.MapValue().Message() == nil:
		case f.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool {
				return w.visit(v.Message(), depth+1)
			})
		case f.IsList():
			for i := 0; i < v.List().Len() && w.err == nil; i++ {
				w.visit(v.List().Get(i).Message(), depth+1)
			}
		default:
			w.visit(v.Message(), depth+1)
		}
		return w.err == nil
	})
	return w.err == nil
}
