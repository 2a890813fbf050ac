// Package opaque lets a public type carry a value that Topo's other packages can reach and its users cannot.
//
// The public type embeds a [Field] under an unexported alias. A Field has no exported methods, so nothing shows in the
// type's documentation, and only code that may import this package can get at the value.
package opaque

// Field holds a hidden value of type T.
type Field[T any] struct{ value T }

func (f *Field[T]) pointer() *T { return &f.value }

// Wrap returns a Field that holds value.
func Wrap[T any](value T) Field[T] { return Field[T]{value} }

// Unwrap returns the value in f. The package that embeds the Field uses it, since it costs nothing.
func Unwrap[T any](f Field[T]) T { return f.value }

// Holder is a pointer to a struct that embeds a Field.
type Holder[T any] interface{ pointer() *T }

// New returns an S that is zero except for the value that is hidden in it.
func New[S, T any, P interface {
	*S
	Holder[T]
}](value T) (s S) {
	*P(&s).pointer() = value
	return s
}

// In returns the address of the value that is hidden in holder.
func In[T any](holder Holder[T]) *T { return holder.pointer() }
