package main

// This file tells the user of a command that waits what is holding it up.

import (
	"context"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/base/wait"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// explainEvery is the pause before each look at the status of a topology that a command waits for.
const explainEvery = 3 * time.Second

// explainWait prints on stderr what holds up a topology's checkpoints and trials, until stop is called. It prints each
// cause once, because a finding's text changes with its age.
func explainWait(cmd *cobra.Command, status func(context.Context, string) (*topov1.TopologyStatus, error), name string) (stop func()) {
	ctx, cancel := context.WithCancel(cmd.Context())
	var running sync.WaitGroup
	running.Go(func() {
		printed := map[topov1.Cause]bool{}
		for wait.Sleep(ctx, explainEvery) {
			st, _ := status(ctx, name) // the command's own call reports a lost nimbus
			for _, f := range st.GetDiagnosis() {
				if !holdsUp(f) || printed[f.GetCause()] {
					continue
				}
				printed[f.GetCause()] = true
				text := f.GetText()
				if f.GetError() != "" {
					text += ": " + f.GetError()
				}
				cmd.PrintErrln("topo: still waiting:", printable.Line(text))
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func holdsUp(f *topov1.Finding) bool {
	return f.GetCause() == topov1.Cause_CAUSE_STALLED_CHECKPOINTS ||
		f.GetCause() == topov1.Cause_CAUSE_WORKER_DOWN && f.GetState() == topov1.HealthState_HEALTH_STATE_UNHEALTHY
}
