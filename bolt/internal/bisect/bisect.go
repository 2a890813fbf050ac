// Package bisect finds the rejected items in a batch that a store has refused as a whole. It writes the batch again in
// halves, and halves each half that fails, until an item fails alone. The items are always written in their order.
package bisect

// Run writes a batch. write returns the suspects: the items that it was given and that must be tried again in smaller
// batches. It must return none for a batch of one item, whose failure is that item's own.
func Run[T any](batch []T, write func([]T) (suspects []T)) {
	if len(batch) > 0 {
		Halves(write(batch), write)
	}
}

// Halves is [Run] for suspects that have already failed together.
func Halves[T any](suspects []T, write func([]T) (suspects []T)) {
	Run(suspects[:len(suspects)/2], write)
	Run(suspects[len(suspects)/2:], write)
}
