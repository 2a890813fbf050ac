package codec

import (
	"encoding"
	"fmt"
	"math/big"
	"reflect"
)

// methods is a pair of methods by which a type turns itself into bytes and back.
type methods struct {
	marshaler, unmarshaler reflect.Type // interfaces of one method each
	marshal                func(v any, room []byte) ([]byte, error)
	unmarshal              func(v any, data []byte) error
}

// These are gob.GobEncoder and gob.GobDecoder. Declaring them here avoids linking that package.
type (
	gobEncoder interface{ GobEncode() ([]byte, error) }
	gobDecoder interface{ GobDecode([]byte) error }
)

var (
	binaryMethods = &methods{
		reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler](),
		func(v any, room []byte) ([]byte, error) {
			if appender, ok := v.(encoding.BinaryAppender); ok {
				return appender.AppendBinary(room)
			}
			return v.(encoding.BinaryMarshaler).MarshalBinary()
		},
		func(v any, data []byte) error { return v.(encoding.BinaryUnmarshaler).UnmarshalBinary(data) },
	}
	gobMethods = &methods{
		reflect.TypeFor[gobEncoder](), reflect.TypeFor[gobDecoder](),
		func(v any, _ []byte) ([]byte, error) { return v.(gobEncoder).GobEncode() },
		func(v any, data []byte) error { return v.(gobDecoder).GobDecode(data) },
	}
	textMethods = &methods{
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
		func(v any, _ []byte) ([]byte, error) { return v.(encoding.TextMarshaler).MarshalText() },
		func(v any, data []byte) error { return v.(encoding.TextUnmarshaler).UnmarshalText(data) },
	}
)

// fallbackMethods returns the methods for a type that cannot be encoded field by field, or nil if it has none.
//
// Gob is preferred because text may be rounded, as a big.Float's is. The text of a big.Int or a big.Rat is exact, and
// is readable in a dead letter.
func fallbackMethods(rt reflect.Type) *methods {
	switch {
	case rt == reflect.TypeFor[big.Int](), rt == reflect.TypeFor[big.Rat]():
		return textMethods
	case gobMethods.belongTo(rt):
		return gobMethods
	case textMethods.belongTo(rt):
		return textMethods
	}
	return nil
}

// belongTo reports whether rt certainly declares both methods itself. Reflection cannot tell a declared method from a
// promoted one, and a promoted method would drop the struct's other fields. A struct that embeds a marshaller is
// therefore encoded field by field.
func (m *methods) belongTo(rt reflect.Type) bool {
	p := reflect.PointerTo(rt)
	_, embeds := m.embeddedIn(rt)
	return p.Implements(m.marshaler) && p.Implements(m.unmarshaler) && !embeds
}

// embeddedIn returns the name of an embedded field that could lend rt one of the methods.
func (m *methods) embeddedIn(rt reflect.Type) (string, bool) {
	if rt.Kind() != reflect.Struct {
		return "", false
	}
	for f := range rt.Fields() {
		t := f.Type
		if t.Kind() != reflect.Interface {
			t = reflect.PointerTo(pointee(t))
		}
		appends := m == binaryMethods && t.Implements(reflect.TypeFor[encoding.BinaryAppender]())
		if f.Anonymous && (t.Implements(m.marshaler) || t.Implements(m.unmarshaler) || appends) {
			return f.Name, true
		}
	}
	return "", false
}

// unexportedError explains what can be done about a field of owner, which lies at path. Reflection cannot tell whether
// the user is free to change owner, so there is advice for both cases.
func unexportedError(owner reflect.Type, path string, f reflect.StructField) error {
	const cause = "%s.%s is unexported, so it cannot be sent or stored: "
	if owner.Name() == "" {
		return fmt.Errorf(cause+"export it", path, f.Name)
	}
	fix := "give the type the methods MarshalBinary and UnmarshalBinary"
	if name, ok := binaryMethods.embeddedIn(owner); ok {
		fix += fmt.Sprintf(" and turn the embedded %s, whose methods would pass for them, into a named field", name)
	}
	if f.PkgPath == owner.PkgPath() { // false for a type such as `type Amount big.Int`
		fix = "export it, or " + fix
	}
	return fmt.Errorf(cause+"if %s is your own type, %s. If it is not, leave it out, or keep its data in a type of your own",
		path, f.Name, owner, fix)
}
