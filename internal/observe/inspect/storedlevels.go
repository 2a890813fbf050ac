package inspect

// The log levels that are stored with a topology, for the workers that start later.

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

// InForce returns the levels that have not run out.
func InForce(levels []*topov1.LogLevel, now time.Time) []*topov1.LogLevel {
	return slices.DeleteFunc(slices.Clone(levels), func(l *topov1.LogLevel) bool { return !now.Before(l.GetUntil().AsTime()) })
}

// WithLevel returns the levels that hold after a request that SettleLogLevel has passed. It changes none of the given ones.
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

// without returns what is left of a level once it no longer holds for some workers, or for any if none is given. That
// may be nil.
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

// LevelsFor returns the requests that give a worker its levels, in order.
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
