package inspect

// This file handles the log levels that are stored with a topology, so that workers that start later get them too.

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxStoredLevels bounds what the levels add to a topology's value in etcd.
const maxStoredLevels = 32

// InForce returns the levels that have not expired.
func InForce(levels []*topov1.LogLevel, now time.Time) []*topov1.LogLevel {
	return slices.DeleteFunc(slices.Clone(levels), func(l *topov1.LogLevel) bool { return !now.Before(l.GetUntil().AsTime()) })
}

// WithLevel returns the levels that apply after a request that has passed SettleLogLevel. It does not modify its
// arguments.
func WithLevel(levels []*topov1.LogLevel, req *topov1.LogLevelRequest, now time.Time) (after []*topov1.LogLevel, _ error) {
	workers := sorted(req.GetWorkers())
	for _, l := range InForce(levels, now) {
		if req.GetComponent() == "" || req.GetComponent() == l.GetComponent() {
			l = without(l, workers)
		}
		if l != nil {
			after = append(after, l)
		}
	}
	if req.GetLevel() != Reset {
		after = append(after, &topov1.LogLevel{
			Level: req.GetLevel(), Component: req.GetComponent(), Workers: workers,
			Until: timestamppb.New(now.Add(req.GetDuration().AsDuration())),
		})
	}
	if len(after) > maxStoredLevels {
		return nil, fmt.Errorf("%s has %d log levels already, which is the limit: reset some first", req.GetName(), maxStoredLevels)
	}
	return after, nil
}

// without returns a copy of l that no longer applies to the given workers, or nil if it then applies to none. An empty
// list means all workers.
func without(l *topov1.LogLevel, workers []uint32) *topov1.LogLevel {
	if len(workers) == 0 {
		return nil
	}
	l = proto.CloneOf(l)
	if len(l.GetWorkers()) == 0 {
		l.Except = sorted(append(l.Except, workers...))
		return l
	}
	l.Workers = slices.DeleteFunc(l.Workers, func(index uint32) bool { return slices.Contains(workers, index) })
	if len(l.GetWorkers()) == 0 {
		return nil
	}
	return l
}

func sorted(indexes []uint32) []uint32 { return slices.Compact(slices.Sorted(slices.Values(indexes))) }

// LevelsFor returns the requests that set a worker's levels, in the order in which to apply them.
func LevelsFor(levels []*topov1.LogLevel, worker uint32, now time.Time) (requests []*topov1.LogLevelRequest) {
	for _, l := range InForce(levels, now) {
		if Selects(l.GetWorkers(), worker) && !slices.Contains(l.GetExcept(), worker) {
			requests = append(requests, &topov1.LogLevelRequest{
				Level: l.GetLevel(), Component: l.GetComponent(), Duration: durationpb.New(l.GetUntil().AsTime().Sub(now)),
			})
		}
	}
	return requests
}
