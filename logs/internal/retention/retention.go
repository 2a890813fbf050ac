// Package retention describes which sinks keep a store's records, and for how
// long.
//
// A sink stores a claim beside the records of each of its inputs. A row, a
// table or an index has the claims of every sink that wrote to it, and is
// deleted only when all of those claims allow it.
package retention

import (
	"slices"
	"time"
)

// Ages say when records are closed and deleted. Zero is never.
type Ages struct{ Close, Delete time.Duration }

// Longer returns the ages that allow only what both allow.
func (a Ages) Longer(b Ages) Ages { return Ages{Longer(a.Close, b.Close), Longer(a.Delete, b.Delete)} }

// Outlives reports whether age a is longer than age b. Zero means for ever.
func Outlives(a, b time.Duration) bool { return b != 0 && (a == 0 || a > b) }

// Longer returns the longer of two ages.
func Longer(a, b time.Duration) time.Duration {
	if Outlives(a, b) {
		return a
	}
	return b
}

// A Claim says how long one sink keeps the records of one input.
type Claim struct {
	Signature string
	Ages
}

// A Relation says how a stored claim relates to a sink.
type Relation int

// The relations.
const (
	// Foreign is another sink's claim.
	Foreign Relation = iota
	// Former is a claim that may have been the sink's. It is for an input that
	// the sink no longer reads, or it was made by a sink with the same name and
	// input in another place. The sink may apply such a claim, but not change it.
	Former
	// Own is the sink's claim for one of its present inputs.
	Own
)

// A Verdict is a stored claim, brought up to date, with its relation to the
// sink.
type Verdict struct {
	Claim
	Relation Relation
	Input    int // for an Own claim, its index in [Owner.Claims]
	// SameInput holds the indices of the sink's inputs that the claim is for,
	// whichever sink made it.
	SameInput []int
	// Present reports that a sink of the same configuration makes the claim now.
	// SameNames reports that the claim's sink names its tables as this sink does.
	Present, SameNames bool
}

// Owner is a sink, as retention sees it.
type Owner interface {
	// Claims returns a claim for each of the sink's inputs.
	Claims() []Claim
	// Review returns a verdict for each of the claims in one file, table or
	// index. It brings the claims that come from the sink's own configuration up
	// to date, and leaves the others as they are.
	Review(stored []Claim) []Verdict
	// Describe names the sink of a signature, for a message.
	Describe(signature string) string
}

// Unclaimed returns the inputs that have no Own claim among the verdicts.
func Unclaimed(verdicts []Verdict, inputs []int) []int {
	return slices.DeleteFunc(slices.Clone(inputs), func(input int) bool {
		return slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Relation == Own && v.Input == input })
	})
}

// AllInputs returns the indices of all of a sink's claims.
func AllInputs(o Owner) []int {
	inputs := make([]int, len(o.Claims()))
	for i := range inputs {
		inputs[i] = i
	}
	return inputs
}

// Union returns set plus the inputs in more that it lacks. It never writes to
// the backing array of either.
func Union(set, more []int) []int {
	for _, input := range more {
		if !slices.Contains(set, input) {
			set = append(slices.Clip(set), input)
		}
	}
	return set
}
