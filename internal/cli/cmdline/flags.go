package cmdline

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A Format is the value of the -o flag, such as "table" or "json".
type Format string

// IsJSON reports whether the user has asked for JSON.
func (f Format) IsJSON() bool { return f == "json" }

// OutputFlag adds -o to cmd and the commands below it. The flag sets format to one of the choices, by default the first.
func OutputFlag(cmd *cobra.Command, format *Format, choices ...string) {
	*format = Format(choices[0])
	list := english.WordSeries(choices, "or")
	cmd.PersistentFlags().FuncP("output", "o", "the output's `format`: "+list, func(s string) error {
		s = strings.ToLower(s)
		if !slices.Contains(choices, s) {
			return errors.New("use " + list)
		}
		*format = Format(s)
		return nil
	})
	cmd.Flag("output").DefValue = choices[0]
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// Uint returns the parser, for FlagSet.Func, of a whole number that fits in n. The hint is the error for anything else.
func Uint[N uint32 | uint64](n *N, hint string) func(string) error {
	return func(s string) error {
		parsed, err := strconv.ParseUint(strings.TrimSpace(s), 10, 64)
		if err != nil || uint64(N(parsed)) != parsed {
			return errors.New(hint)
		}
		*n = N(parsed)
		return nil
	}
}

// EachItem returns the parser, for FlagSet.Func, of a comma-separated list. It passes each item to parse.
func EachItem(parse func(item string) error) func(string) error {
	return func(list string) error {
		for item := range strings.SplitSeq(list, ",") {
			if err := parse(item); err != nil {
				return err
			}
		}
		return nil
	}
}

// RefuseRepeat makes a second, different value an error for f. By default the last value silently replaces the others,
// and for a filter that selects less than the user meant.
func RefuseRepeat(f *pflag.Flag) { f.Value = &singleValue{Value: f.Value} }

// RefuseRepeats applies RefuseRepeat to each flag of root and the commands below it, except lists and the named flags.
func RefuseRepeats(root *cobra.Command, except ...string) {
	walk(root, func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if _, isList := f.Value.(pflag.SliceValue); !isList && !slices.Contains(except, f.Name) {
				RefuseRepeat(f)
			}
		})
	})
}

type singleValue struct {
	pflag.Value
	given *string
}

func (v *singleValue) Set(s string) error {
	if v.given != nil && *v.given != s {
		return fmt.Errorf("it takes one value, and is already %.80q: give it once, and run the command again for another", *v.given)
	}
	v.given = &s
	return v.Value.Set(s)
}

// RefuseIf returns a PreRunE that fails with the message if wrong reports a mistake in the flags.
func RefuseIf(wrong func() bool, message string) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error {
		if wrong() {
			return errors.New(message)
		}
		return nil
	}
}
