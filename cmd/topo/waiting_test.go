package main

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestAWaitingCommandPrintsEachObstacleOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr strings.Builder
		cmd := &cobra.Command{}
		cmd.SetContext(t.Context())
		cmd.SetErr(&stderr)
		stop := explainWait(cmd, func(context.Context, string) (*topov1.TopologyStatus, error) {
			return &topov1.TopologyStatus{Diagnosis: []*topov1.Finding{
				{Cause: topov1.Cause_CAUSE_WORKER_DOWN, State: topov1.HealthState_HEALTH_STATE_UNHEALTHY, Text: "no answer"},
				{Cause: topov1.Cause_CAUSE_FAILING, Text: "some tuples fail"},
				{Cause: topov1.Cause_CAUSE_STALLED_CHECKPOINTS, Text: "the store fails", Error: "denied"},
			}}, nil
		}, "shop")
		time.Sleep(time.Minute)
		stop()
		if want := "topo: still waiting: no answer\ntopo: still waiting: the store fails: denied\n"; stderr.String() != want {
			t.Errorf("got %q", &stderr)
		}
	})
}
