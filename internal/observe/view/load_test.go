package view

import (
	"regexp"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestTheCheckpointLineSaysWhatItCountsFrom(t *testing.T) {
	resumed := &topov1.Resumed{Checkpoint: 11}
	for want, own := range map[string]*topov1.Checkpoints{
		`not known until worker 0 reports`:                                                  nil,
		`4 completed since worker 0 started, the last [^;]*; 2 restored while it ran`:       {Completed: 4, Restores: 2},
		`4 completed since worker 0 restored checkpoint 11, the last [^;]*`:                 {Completed: 4, Resumed: resumed},
		`0 completed since worker 0 restored checkpoint 11, which was taken .* ago, at \S*`: {Resumed: resumed},
	} {
		st := &topov1.TopologyStatus{
			Workers:     []*topov1.WorkerStatus{{Report: &topov1.WorkerReport{Checkpoints: own}}},
			Checkpoints: &topov1.CheckpointStatus{Last: timestamppb.Now()},
		}
		if got := NewStatus(st).Checkpoints.line(); !regexp.MustCompile("^Checkpoints: " + want + "\n$").MatchString(got) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
