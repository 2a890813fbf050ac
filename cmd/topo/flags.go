package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cli/cmdline"
)

// workerCount parses --workers. Nimbus checks the upper limit, and names it in its error.
func workerCount(n *uint32) func(string) error {
	return cmdline.Uint(n, "give a whole number of workers, such as 4, and no more than the topology has tasks")
}

// workerFlag adds --worker, which selects workers by their indexes.
func workerFlag(cmd *cobra.Command, indexes *[]uint32) {
	cmd.Flags().Func("worker", "only the workers with these `indexes`", cmdline.EachItem(func(item string) error {
		index, err := strconv.ParseUint(strings.TrimSpace(item), 10, 32)
		if err != nil {
			return fmt.Errorf("%q is not a worker's index: `topo status` shows them", item)
		}
		*indexes = append(*indexes, uint32(index))
		return nil
	}))
}

// timestamp parses a flag's time or age into a field of a request.
func timestamp(field **timestamppb.Timestamp) func(string) error {
	return func(s string) error {
		t, err := cmdline.ParseZonedTime(s)
		*field = timestamppb.New(t)
		return err
	}
}

// hintAtUnknownFlag appends hint to the error for a flag that cmd does not have.
func hintAtUnknownFlag(cmd *cobra.Command, hint string) {
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if errors.As(err, new(*pflag.NotExistError)) {
			return fmt.Errorf("%w; %s", err, hint)
		}
		return err
	})
}
