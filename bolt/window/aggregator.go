package window

import (
	"errors"
	"slices"
)

// Aggregator computes a result R from values T, using an accumulator A. Only accumulators are stored, so A must be a
// type that [topology.State] can hold. Several tasks may call an aggregator's functions at once, each on its own
// accumulators.
type Aggregator[T, A, R any] struct {
	foldFuncs[T, A]
	result func(*A) R
}

// foldFuncs are the functions of an Aggregator that work on accumulators.
type foldFuncs[T, A any] struct {
	add func(*A, T)
	merger[A]
}

type merger[A any] struct{ merge, subtract func(*A, *A) }

// Fold returns the aggregator with these functions. A zero A must stand for no values.
//
//   - add takes one value into an accumulator.
//   - merge adds to one accumulator what another holds, which is of a later part of the window. It must not change that
//     other one, or leave them sharing a map or a slice. It may be nil for tumbling windows.
//   - result is called as the window closes.
//
// Values are thus combined in the order of their times. The exceptions are values less than a step or a gap apart, and
// values in the same tumbling window, which may be combined in their order of arrival.
func Fold[T, A, R any](add func(acc *A, v T), merge func(acc, later *A), result func(acc *A) R) Aggregator[T, A, R] {
	return Aggregator[T, A, R]{foldFuncs[T, A]{add, merger[A]{merge: merge}}, result}
}

// Subtracting gives the aggregator a way to undo the earliest merge into an accumulator. Sliding windows then keep one
// running accumulator, which the result function must neither change nor share memory with.
//
// Use it where accumulators grow with their values, as sets and lists do. Without it, a sliding window keeps a merged
// copy for each of its steps.
func (a Aggregator[T, A, R]) Subtracting(subtract func(acc, earliest *A)) Aggregator[T, A, R] {
	a.subtract = subtract
	return a
}

func (a Aggregator[T, A, R]) check(s Shape) error {
	switch {
	case a.add == nil || a.result == nil:
		return errors.New("its aggregator is zero, or was given a nil function")
	case a.merge == nil && (s.kind == bySession || s.size != s.step):
		return errors.New("its aggregator has no merge function, which all but tumbling windows need")
	}
	return nil
}

type number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Sum adds up a number taken from each value. It never subtracts, so a NaN or a rounding error affects only the windows
// that contain the value.
func Sum[T any, N number](of func(T) N) (agg Aggregator[T, N, N]) {
	if of == nil {
		return agg
	}
	return Fold(func(sum *N, v T) { *sum += of(v) }, func(sum, later *N) { *sum += *later }, func(sum *N) N { return *sum })
}

// Reduce combines a part of each value with a function, such as a maximum. The function must be associative, and must
// not change its arguments.
func Reduce[T, V any](of func(T) V, combine func(earlier, later V) V) (agg Aggregator[T, *V, V]) {
	if of == nil || combine == nil {
		return agg
	}
	take := func(acc **V, v V) {
		if *acc == nil {
			*acc = new(v)
		} else {
			**acc = combine(**acc, v)
		}
	}
	merge := func(acc, later **V) {
		if *later != nil {
			take(acc, **later)
		}
	}
	return Fold(func(acc **V, v T) { take(acc, of(v)) }, merge, func(acc **V) V { return **acc })
}

// Collect keeps the values themselves, for a result that cannot be computed incrementally, such as a median. The
// function gets its own copy of the slice, in the order that [Fold] describes.
func Collect[T, R any](result func([]T) R) (agg Aggregator[T, []T, R]) {
	if result == nil {
		return agg
	}
	return Fold(
		func(all *[]T, v T) { *all = append(*all, v) },
		func(all, later *[]T) { *all = append(*all, *later...) },
		func(all *[]T) R { return result(slices.Clone(*all)) },
	).Subtracting(func(all, earliest *[]T) { *all = dropFirst(*all, len(*earliest)) })
}

// dropFirst removes the first n elements in O(n), and clears them so that what they refer to can be collected.
func dropFirst[E any](s []E, n int) []E {
	if n == len(s) {
		return nil
	}
	clear(s[:n])
	return s[n:]
}
