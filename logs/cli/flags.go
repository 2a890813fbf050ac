package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/topo/topo/logs"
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

// systemsValue holds the values of --system.
type systemsValue []string

func systemsFlag(cmd *cobra.Command, usage string) *systemsValue {
	return (*systemsValue)(cmd.Flags().StringArray("system", nil, usage))
}

// resolve returns the systems that the values name, or an error for each that the sink does not have.
// Commas separate names, unless the whole value is a system's name.
func (v systemsValue) resolve(ctx context.Context, reader *logs.Reader) (systems []string, unknown error) {
	for _, value := range v {
		err := reader.CheckSystem(ctx, value)
		switch parts := splitList(value); {
		case err == nil:
			systems = append(systems, value)
		case !errors.Is(err, logs.ErrUnknownSystem):
			return nil, err
		case !strings.Contains(value, ",") || len(parts) == 0:
			unknown = errors.Join(unknown, err)
		default:
			listed, err := systemsValue(parts).resolve(ctx, reader)
			systems, unknown = append(systems, listed...), errors.Join(unknown, err)
		}
	}
	return systems, unknown
}

// splitList returns the names that the values hold between commas.
func splitList(values ...string) (names []string) {
	for name := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// checkRange refuses a --from and a --to that have no time between them.
func checkRange(from, to time.Time) error {
	switch {
	case to.IsZero() || from.Before(to):
		return nil
	case from.Equal(to):
		return errors.New("--to is the first time that is left out, so it must be after --from: for one day, give the next")
	}
	return errors.New("--to is before --from: swap them")
}

// timeValue is the value of --from or --to.
type timeValue time.Time

func (v *timeValue) Type() string { return "time" }

func (v *timeValue) String() string {
	if time.Time(*v).IsZero() {
		return ""
	}
	return time.Time(*v).Format(time.RFC3339Nano)
}

func (v *timeValue) Set(s string) error {
	if age := ageValue(0); age.Set(s) == nil {
		*v = timeValue(time.Now().Add(-time.Duration(age)))
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			*v = timeValue(t)
			return nil
		}
	}
	return errors.New("write a time such as 2026-03-01T09:30:00+08:00, a date such as 2026-03-01, or an age such as 15m")
}
