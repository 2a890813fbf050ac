package main

import (
	"errors"

	"github.com/spf13/pflag"
)

// A onceValue is a flag's value that refuses to be replaced, as a filter's must: the user who gives two means both.
type onceValue struct {
	pflag.Value
	given bool
}

func (v *onceValue) Set(s string) error {
	if v.given {
		return errors.New("give it once, and run the command again for another value")
	}
	v.given = true
	return v.Value.Set(s)
}
