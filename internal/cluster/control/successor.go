package control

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

// successorCheck is how often a call in flight polls for a new leader, and how long each nimbus has to answer.
const successorCheck = time.Second

var errNewLeader = status.Error(codes.Unavailable, "another nimbus has become the leader")

// whileLeading makes a call to the leader, and cancels it as soon as another nimbus has become the leader. Otherwise a
// call to a machine that has fallen silent would wait half a minute for its connection to fail.
func (r *router) whileLeading(ctx context.Context, c *target, call func(context.Context) error) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() {
		for wait.Sleep(ctx, successorCheck) {
			if r.hasSuccessor(ctx, c.addr) {
				cancel(errNewLeader)
			}
		}
	})
	err := call(ctx)
	if status.Code(err) == codes.Canceled && errors.Is(context.Cause(ctx), errNewLeader) {
		return errNewLeader
	}
	return err
}

// hasSuccessor reports whether another nimbus now leads. It also asks the old leader, because one nimbus may be known
// by two addresses.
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
