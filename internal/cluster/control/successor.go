package control

// A call to a leader whose machine falls silent would wait half a minute for its connection to fail.

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
)

// successorCheck is how often a call that is under way looks for a new leader, and how long each nimbus has to answer.
const successorCheck = time.Second

var errSucceeded = status.Error(codes.Unavailable, "another nimbus has become the leader")

// whileLeading makes a call to the leader, and gives it up as soon as another has taken that one's place.
func (r *router) whileLeading(ctx context.Context, c *choice, call func(context.Context) error) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() {
		for wait.Sleep(ctx, successorCheck) {
			if r.hasSuccessor(ctx, c.addr) {
				cancel(errSucceeded)
			}
		}
	})
	err := call(ctx)
	if status.Code(err) == codes.Canceled && errors.Is(context.Cause(ctx), errSucceeded) {
		return errSucceeded
	}
	return err
}

// hasSuccessor also asks the old leader, since one nimbus may be known by two addresses.
func (r *router) hasSuccessor(ctx context.Context, leader string) bool {
	leads := func(addr string) bool {
		ctx, cancel := context.WithTimeout(ctx, successorCheck)
		defer cancel()
		a := r.ask(ctx, addr)
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.learn(a) == nil && a.GetLeads()
	}
	return slices.ContainsFunc(r.addresses(), func(addr string) bool { return addr != leader && leads(addr) }) && !leads(leader)
}
