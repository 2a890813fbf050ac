package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/logs"
)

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

// splitList returns the names in a comma-separated list.
func splitList(list string) (names []string) {
	for name := range strings.SplitSeq(list, ",") {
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
