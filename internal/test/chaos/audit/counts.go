package audit

import (
	"errors"
	"fmt"
)

// The ways in which counts fail. The error of [CheckCounts] wraps each that it found.
var (
	ErrUndercounted = errors.New("counted too seldom")
	ErrOvercounted  = errors.New("counted too often")
	ErrShared       = errors.New("in the state of two tasks")
)

// CheckCounts returns an error unless the tasks' shares of the state are disjoint, and together equal want.
func CheckCounts(want map[string]int64, shares []map[string]int64) error {
	if len(want) == 0 {
		return errNothingSent
	}
	found, got := failures{}, map[string]int64{}
	for _, share := range shares {
		for word, n := range share {
			if _, seen := got[word]; seen {
				found.add(ErrShared, "%q", word)
			}
			got[word] += n
		}
	}
	for word, n := range got {
		if _, sent := want[word]; !sent || n > want[word] {
			found.add(ErrOvercounted, "%s", tally(word, n, want[word]))
		}
	}
	for word, n := range want {
		if got[word] < n {
			found.add(ErrUndercounted, "%s", tally(word, got[word], n))
		}
	}
	return found.err()
}

func tally(word string, got, want int64) string {
	return fmt.Sprintf("%q, %d times for %d", word, got, want)
}
