package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/observe/diagnosis"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// unwellError is what --check makes of a topology that is degraded or unhealthy.
type unwellError struct{ *topov1.TopologyStatus }

func (e unwellError) Error() string {
	return fmt.Sprintf("%s is %s: %s", e.GetName(), diagnosis.StateName(e.GetHealth().GetState()), e.GetHealth().GetText())
}

func (e unwellError) exitStatus() int {
	if e.GetHealth().GetState() == topov1.HealthState_HEALTH_STATE_DEGRADED {
		return 3
	}
	return 4
}

func addCheckFlag(cmd *cobra.Command, check *bool) *cobra.Command {
	cmd.Flags().BoolVar(check, "check", false, "exit with 3 if a topology is degraded, and with 4 if one is unhealthy")
	return cmd
}

// checkHealth returns an error for the gravest of the topologies, if that needs attention.
func checkHealth(topologies ...*topov1.TopologyStatus) error {
	var gravest *topov1.TopologyStatus
	for _, st := range topologies {
		if st.GetHealth() == nil {
			return fmt.Errorf("nimbus gives no verdict on the health of %s: upgrade it", st.GetName())
		}
		if st.GetHealth().GetState() > gravest.GetHealth().GetState() {
			gravest = st
		}
	}
	if gravest.GetHealth().GetState() >= topov1.HealthState_HEALTH_STATE_DEGRADED {
		return unwellError{gravest}
	}
	return nil
}
