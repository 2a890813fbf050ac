package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/inspect"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (c *cli) profile() *cobra.Command {
	req := &topov1.ProfileRequest{}
	var duration time.Duration
	var out string
	cmd := c.onTopology(&cobra.Command{
		Use:   "profile NAME",
		Short: "Save a pprof profile of a topology's workers",
		Long: `Take a pprof profile of all of a topology's workers at once, and save the sum as one file.

In the profiles cpu and goroutine each sample has the labels "component" and "task", and the command prints each
component's share.`,
		Example: `  topo profile logs
  go tool pprof -tagfocus component=parse -top logs.cpu.pprof
  topo profile logs --kind heap --worker 0`,
	}, func(cmd *cobra.Command, client *control.Client, args []string) error {
		req.Name, req.Duration = args[0], durationpb.New(duration)
		if err := inspect.SettleProfile(req); err != nil {
			return cmdline.Usagef("%w", err)
		}
		if req.GetKind() == "cpu" {
			showStep(fmt.Sprintf("Profiling %s for %v", req.GetName(), duration))
		}
		profiles, problems, err := client.Profiles(cmd.Context(), req)
		if err != nil {
			return err
		}
		if len(profiles) == 0 {
			return errors.New("no worker returned a profile:\n  " + strings.Join(problems, "\n  "))
		}
		for _, problem := range problems {
			warn(cmd, problem)
		}
		out = cmp.Or(out, req.GetName()+"."+req.GetKind()+".pprof") // nimbus has accepted the name, so it contains no slash
		sum, err := saveSum(profiles, out)
		if err != nil {
			return err
		}
		shares := view.NewProfile(sum, out, len(profiles))
		return c.print(cmd, shares, shares.Table())
	})
	flags := cmd.Flags()
	flags.StringVar(&req.Kind, "kind", inspect.Kinds[0], "the `profile`: "+strings.Join(inspect.Kinds, ", "))
	flags.DurationVar(&duration, "for", inspect.DefaultProfileFor, "how long a cpu profile takes")
	flags.StringVar(&out, "out", "", "the `file` to write (default NAME.KIND.pprof)")
	workerFlag(cmd, &req.Workers)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("kind",
		cobra.FixedCompletions(inspect.Kinds, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// saveSum merges profiles that were taken at the same time, and writes the result to path.
func saveSum(encoded [][]byte, path string) (*profile.Profile, error) {
	var profiles []*profile.Profile
	for _, data := range encoded {
		p, err := profile.ParseData(data)
		if err != nil {
			return nil, fmt.Errorf("a worker's profile cannot be read: %w", err)
		}
		profiles = append(profiles, p)
	}
	sum, err := profile.Merge(profiles)
	if err != nil {
		return nil, err
	}
	sum.DurationNanos = profiles[0].DurationNanos // Merge adds up the durations, but the profiles ran concurrently
	var file bytes.Buffer
	if err := sum.Write(&file); err != nil {
		return nil, err
	}
	return sum, os.WriteFile(path, file.Bytes(), 0o644)
}
