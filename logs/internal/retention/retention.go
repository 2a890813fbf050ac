// Package retention is what the stores know of who keeps their records, and for how long.
//
// A sink leaves a claim with the records of each of its inputs. A row, a table or an index has the claims of all that
// wrote to it, and goes only when every one of them allows that.
package retention

import (
	"slices"
	"time"
)

// Ages say when records are closed and deleted. Zero is never.
type Ages struct{ Close, Delete time.Duration }

// Longer returns the ages that allow only what both allow.
func (a Ages) Longer(b Ages) Ages { return Ages{Longer(a.Close, b.Close), Longer(a.Delete, b.Delete)} }

// Outlives reports whether one age is longer than another. Zero is for ever.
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

// A Relation says what a stored claim is to a sink.
type Relation int

// The relations.
const (
	// Foreign is another sink's claim.
	Foreign Relation = iota
	// Former may have been the sink's: it is for an input that the sink no longer reads, or by a sink of the same name
	// and input in another place. The sink may apply it, but not change it.
	Former
	// Own is the sink's claim for one of its present inputs.
	Own
)

// A Verdict is a stored claim as it should be stored now.
type Verdict struct {
	Claim
	Relation Relation
	Input    int // of an Own claim, its place in [Owner.Claims]
	// SameInput has the places of the sink's inputs that the claim is for, whoever made it.
	SameInput []int
}

// Owner is a sink as retention knows it.
type Owner interface {
	// Claims returns a claim for each of the sink's inputs.
	Claims() []Claim
	// Review returns a verdict for each of the claims in one file, table or index. It brings those of the sink's own
	// configuration up to date, and leaves the others as they are.
	Review(stored []Claim) []Verdict
	// Describe names the sink of a signature, for a message.
	Describe(signature string) string
}

// Unclaimed returns those of the inputs for which there is no Own claim.
func Unclaimed(verdicts []Verdict, inputs []int) []int {
	return slices.DeleteFunc(slices.Clone(inputs), func(input int) bool {
		return slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Relation == Own && v.Input == input })
	})
}

// AllInputs returns the places of all of a sink's claims.
func AllInputs(o Owner) []int {
	inputs := make([]int, len(o.Claims()))
	for i := range inputs {
		inputs[i] = i
	}
	return inputs
}

// Union adds to a set of inputs those that it lacks. It never writes to the array of either.
func Union(set, more []int) []int {
	for _, input := range more {
		if !slices.Contains(set, input) {
			set = append(slices.Clip(set), input)
		}
	}
	return set
}
