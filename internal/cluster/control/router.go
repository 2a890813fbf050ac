package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// electionTimeout is how long a call waits for a leader, or for a nimbus that has answered before to be back.
	electionTimeout = 30 * time.Second
	// retryPause is the pause before a nimbus is asked again whether it leads, and before a call is repeated.
	retryPause = 200 * time.Millisecond
	// maxAttempts limits the attempts at one call, if its nimbus keeps being lost or losing the leadership.
	maxAttempts = 5
)

// router is one gRPC connection to all of a cluster's nimbuses. It routes each call by the idempotency_level in the
// call's definition:
//
//	NO_SIDE_EFFECTS   goes to any nimbus, and to another if that nimbus is lost
//	IDEMPOTENT        goes to the leader, and to the next leader if the first is lost or replaced
//	neither           goes to the leader, once
//
// A stream that has been opened is never retried.
type router struct {
	trust *endpoint.Trust

	mu       sync.Mutex
	known    []string // the configured addresses, and the others that those nimbuses have named
	cluster  string   // the cluster's id, from the first answer
	answered bool     // some nimbus has answered
	chosen   *target  // nil until a nimbus has been chosen, and after it has failed
	opened   []*grpc.ClientConn
}

// target is a nimbus that has answered.
type target struct {
	addr  string
	conn  *grpc.ClientConn
	leads bool
}

// newRouter takes addresses separated by commas.
func newRouter(list string, trust *endpoint.Trust) (*router, error) {
	r := &router{trust: trust}
	for addr := range strings.SplitSeq(strings.Trim(list, ", "), ",") {
		addr = strings.TrimSpace(addr)
		conn, err := r.dial(addr) // this only checks the address's syntax
		if err != nil {
			return nil, err
		}
		_ = conn.Close()
		r.known = append(r.known, addr)
	}
	return r, nil
}

func (r *router) dial(addr string) (*grpc.ClientConn, error) {
	return endpoint.Dial(addr, r.trust, pki.Nimbus)
}

// addresses returns the address of every known nimbus.
func (r *router) addresses() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.known)
}

func (r *router) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.opened {
		_ = conn.Close() // it fails only if closed twice
	}
}

// Invoke implements grpc.ClientConnInterface.
func (r *router) Invoke(ctx context.Context, method string, req, reply any, opts ...grpc.CallOption) error {
	level := idempotency(method)
	return r.route(ctx, level, level != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN,
		func(c *target) error {
			call := func(ctx context.Context) error { return c.conn.Invoke(ctx, method, req, reply, opts...) }
			if level == descriptorpb.MethodOptions_IDEMPOTENT {
				return r.whileLeading(ctx, c, call)
			}
			return call(ctx)
		})
}

// NewStream implements grpc.ClientConnInterface.
func (r *router) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (
	stream grpc.ClientStream, err error,
) {
	err = r.route(ctx, idempotency(method), true, func(c *target) (err error) {
		stream, err = c.conn.NewStream(ctx, desc, method, opts...)
		return err
	})
	return stream, err
}

type level = descriptorpb.MethodOptions_IdempotencyLevel

func idempotency(method string) level {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", "."))
	d, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if err != nil {
		return descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
	}
	options, _ := d.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel()
}

func (r *router) route(ctx context.Context, l level, repeatable bool, call func(*target) error) error {
	for attempt := 1; ; attempt++ {
		c, err := r.choose(ctx, l != descriptorpb.MethodOptions_NO_SIDE_EFFECTS)
		if err != nil {
			return err
		}
		err = call(c)
		code := status.Code(err)
		if code == codes.Unavailable || code == codes.Internal || code == codes.DeadlineExceeded {
			r.forget(c) // the nimbus is gone, no longer the leader, cut off from etcd or frozen
		}
		if code != codes.Unavailable {
			return err
		}
		if !repeatable || attempt == maxAttempts {
			return fmt.Errorf("nimbus could not finish the call, which may or may not have taken effect: %w",
				advice.FromStatus(status.Convert(err)))
		}
		if !wait.Sleep(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

func (r *router) forget(c *target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.chosen == c {
		r.chosen = nil
	}
}

func (r *router) choose(ctx context.Context, needLeader bool) (*target, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.chosen != nil && (r.chosen.leads || !needLeader) {
		return r.chosen, nil
	}
	a, err := r.locate(ctx, needLeader)
	if err != nil {
		return nil, err
	}
	conn, err := r.dial(a.addr)
	if err != nil {
		return nil, err
	}
	r.opened = append(r.opened, conn) // earlier connections stay open, since they may have calls in flight
	r.chosen = &target{addr: a.addr, conn: conn, leads: a.GetLeads()}
	return r.chosen, nil
}

// answer is what one nimbus said to Locate.
type answer struct {
	*privatepb.LocateResponse
	addr string
	err  error
}

// locate polls all known nimbuses concurrently, so that a frozen one causes no delay, and returns the first suitable
// answer. If no nimbus has ever answered, locate gives up as soon as each has failed once, so that a mistyped address
// does not cost half a minute. The caller holds mu.
func (r *router) locate(ctx context.Context, needLeader bool) (answer, error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	limited, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()

	answers, asked, latest := make(chan answer), map[string]bool{}, map[string]error{}
	for {
		for _, addr := range r.known {
			if !asked[addr] {
				asked[addr] = true
				asking.Go(func() { r.keepAsking(limited, addr, answers) })
			}
		}
		select {
		case a := <-answers:
			if latest[a.addr] = r.learn(a); latest[a.addr] == nil && (a.GetLeads() || !needLeader) {
				return a, nil
			}
			if !r.answered && len(latest) == len(asked) {
				return answer{}, r.failure(latest)
			}
		case <-limited.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return answer{}, ctx.Err()
			}
			return answer{}, r.failure(latest)
		}
	}
}

func (r *router) keepAsking(ctx context.Context, addr string, answers chan<- answer) {
	for {
		select {
		case answers <- r.ask(ctx, addr):
		case <-ctx.Done():
		}
		if !wait.Sleep(ctx, retryPause) {
			return
		}
	}
}

// ask calls Locate on a new connection, because a connection that has failed would wait out a growing back-off.
func (r *router) ask(ctx context.Context, addr string) answer {
	conn, err := r.dial(addr)
	if err != nil {
		return answer{addr: addr, err: err}
	}
	defer conn.Close()
	resp, err := privatepb.NewPeersClient(conn).Locate(ctx, &privatepb.LocateRequest{})
	return answer{resp, addr, err}
}

// learn records the cluster's id and the addresses in an answer. It returns an error if the answer is unusable. The
// caller holds mu.
func (r *router) learn(a answer) error {
	if a.err != nil {
		return a.err
	}
	if r.cluster = cmp.Or(r.cluster, a.GetCluster()); r.cluster != a.GetCluster() {
		return fmt.Errorf("the nimbus at %s belongs to another cluster", a.addr)
	}
	r.answered = true
	for _, addr := range a.GetOthers() {
		if !slices.Contains(r.known, addr) {
			r.known = append(r.known, addr)
		}
	}
	return nil
}

// failure explains why no nimbus was suitable, from the latest answer of each.
func (r *router) failure(latest map[string]error) error {
	var causes []error
	unreachable := true
	for _, addr := range slices.Compact(slices.Sorted(slices.Values(r.known))) {
		err, answered := latest[addr]
		switch {
		case !answered:
			err = explain(status.Error(codes.DeadlineExceeded, ""), addr, r.trust)
		case err == nil:
			err = fmt.Errorf("the nimbus at %s is on standby, and no leader has answered", addr)
		default:
			err = explain(err, addr, r.trust)
		}
		if !slices.ContainsFunc(causes, func(e error) bool { return e.Error() == err.Error() }) { // every nimbus gives the same refusal
			causes = append(causes, err)
		}
		unreachable = unreachable && errors.As(err, new(UnreachableError))
	}
	err := advice.Errorf("%v", errors.Join(causes...)) // it does not wrap them, since only some may be unreachable
	if unreachable {
		return UnreachableError{err}
	}
	return err
}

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
