package leader

import (
	"fmt"
	"strings"
	"testing"

	"github.com/topo/topo/internal/cluster/release"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestARollbackIsRefusedIfTheTrialHasEnded(t *testing.T) {
	const onTrial = topov1.RevisionState_REVISION_STATE_ON_TRIAL
	for _, c := range []struct {
		first, second topov1.RevisionState
		callOff       bool
		refusal       string
	}{
		{release.Current, onTrial, true, "<nil>"},
		{release.Superseded, release.Current, true, "the trial has ended, and revision 2 is current"},
		{release.Current, release.Failed, true, "the trial has ended, and revision 1 is current"},
		{release.Superseded, release.Current, false, "revision 2 has become current"},
		{release.Current, release.Failed, false, "<nil>"},
	} {
		h := release.History{History: &topov1.History{
			Revisions: []*topov1.Revision{{Number: 1, State: c.first}, {Number: 2, State: c.second}},
		}}
		if c.second == onTrial {
			h.Trial = &topov1.Trial{}
		}
		_, err := Rollback(&topov1.RollbackRequest{To: 1, Current: 1, Newest: 2, CallOff: c.callOff}).choose(h)
		if !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
