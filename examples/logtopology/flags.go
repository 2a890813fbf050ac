package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const repeatable = "repeatable"

// allowRepeats marks a flag that is not a list, but whose Set combines its values all the same.
func allowRepeats(f *pflag.Flag) { f.Annotations = map[string][]string{repeatable: nil} }

// refuseRepeats makes a second value an error for each flag, of cmd and the commands below it, that holds only one.
// Otherwise the last value would silently replace the others.
func refuseRepeats(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		_, isList := f.Value.(pflag.SliceValue)
		_, combines := f.Annotations[repeatable]
		if !isList && !combines {
			f.Value = &singleValue{Value: f.Value}
		}
	})
	for _, child := range cmd.Commands() {
		refuseRepeats(child)
	}
}

// A singleValue is a flag's value that can be given again, but not changed.
type singleValue struct {
	pflag.Value
	given *string
}

func (v *singleValue) Set(s string) error {
	if v.given != nil && *v.given != s {
		return fmt.Errorf("it takes one value, and is already %.80q", *v.given)
	}
	v.given = &s
	return v.Value.Set(s)
}
