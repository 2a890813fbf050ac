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

// In returns the address of the value that is hidden in *holder, a struct that embeds a Field.
func In[T any](holder interface{ pointer() *T }) *T { return holder.pointer() }
