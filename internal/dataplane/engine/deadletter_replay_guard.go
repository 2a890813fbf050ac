package engine

import (
	"fmt"
	"slices"
)

// A ReplayGuard sees, and may change, the value of a dead letter before it is replayed. It is given a pointer to the value.
type ReplayGuard func(value any) error

// guardAbove returns a guard that applies the guards of all the components upstream of the inputs, farthest first.
func guardAbove(inputs []*Input) (ReplayGuard, error) {
	var guards []ReplayGuard
	for _, c := range slices.Backward(componentsAbove(inputs)) {
		if c.NewReplayGuard == nil {
			continue
		}
		guard, err := c.NewReplayGuard()
		if err != nil {
			return nil, fmt.Errorf("%s must see it before it is replayed, and cannot: %w", c.Name, err)
		}
		guards = append(guards, guard)
	}
	return func(value any) error {
		for _, guard := range guards {
			if err := guard(value); err != nil {
				return err
			}
		}
		return nil
	}, nil
}
