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
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// electionPatience is how long a call waits for a leader, or for a nimbus that has answered before to be back.
	electionPatience = 30 * time.Second
	// askAgainAfter is the pause before a nimbus is asked again whether it leads, and before a call is repeated.
	askAgainAfter = 200 * time.Millisecond
	// maxAttempts is how often one call is made, if its nimbus keeps being lost or deposed.
	maxAttempts = 5
)

// router is a connection to a cluster's nimbuses as if they were one. What it does with a call follows from the
// idempotency_level in the call's definition:
//
//	NO_SIDE_EFFECTS   goes to any nimbus, and to another if that one is lost
//	IDEMPOTENT        goes to the leader, and to the next if that one is lost or deposed
//	neither           goes to the leader, once
//
// A stream that has been opened is never repeated.
type router struct {
	trust *endpoint.Trust

	mu      sync.Mutex
	known   []string // the addresses that it was given, and those that they have named
	cluster string   // the id that the first answer gave
	met     bool     // some nimbus has answered
	chosen  *choice  // nil until it has been made, and when it has failed
	opened  []*grpc.ClientConn
}

// choice is a nimbus that has answered.
type choice struct {
	addr  string
	conn  *grpc.ClientConn
	leads bool
}

// newRouter takes addresses separated by commas.
func newRouter(list string, trust *endpoint.Trust) (*router, error) {
	r := &router{trust: trust}
	for addr := range strings.SplitSeq(strings.Trim(list, ", "), ",") {
		addr = strings.TrimSpace(addr)
		conn, err := r.dial(addr) // this only checks it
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

// addresses returns those of every nimbus that it has heard of.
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
		func(c *choice) error {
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
	err = r.route(ctx, idempotency(method), true, func(c *choice) (err error) {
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

func (r *router) route(ctx context.Context, l level, repeatable bool, call func(*choice) error) error {
	for attempt := 1; ; attempt++ {
		c, err := r.choose(ctx, l != descriptorpb.MethodOptions_NO_SIDE_EFFECTS)
		if err != nil {
			return err
		}
		err = call(c)
		code := status.Code(err)
		if code == codes.Unavailable || code == codes.Internal || code == codes.DeadlineExceeded {
			r.forget(c) // it is gone, deposed, cut off from etcd or frozen
		}
		if code != codes.Unavailable {
			return err
		}
		if !repeatable || attempt == maxAttempts {
			return fmt.Errorf("nimbus could not finish the call, which may or may not have taken effect: %s",
				status.Convert(err).Message())
		}
		if !wait.Sleep(ctx, askAgainAfter) {
			return ctx.Err()
		}
	}
}

func (r *router) forget(c *choice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.chosen == c {
		r.chosen = nil
	}
}

func (r *router) choose(ctx context.Context, needLeader bool) (*choice, error) {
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
	r.opened = append(r.opened, conn) // the last may have calls under way still
	r.chosen = &choice{addr: a.addr, conn: conn, leads: a.GetLeads()}
	return r.chosen, nil
}

// answer is what one nimbus said to Locate.
type answer struct {
	*privatepb.LocateResponse
	addr string
	err  error
}

// locate keeps asking every nimbus that it knows of, all at once, so that a frozen one delays nothing. It returns the
// first answer that will do. If no nimbus has ever answered, it gives up as soon as each has failed once: a mistyped
// address should not take half a minute. The caller holds mu.
func (r *router) locate(ctx context.Context, needLeader bool) (answer, error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	patience, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()

	answers, asked, latest := make(chan answer), map[string]bool{}, map[string]error{}
	for {
		for _, addr := range r.known {
			if !asked[addr] {
				asked[addr] = true
				asking.Go(func() { r.keepAsking(patience, addr, answers) })
			}
		}
		select {
		case a := <-answers:
			if latest[a.addr] = r.learn(a); latest[a.addr] == nil && (a.GetLeads() || !needLeader) {
				return a, nil
			}
			if !r.met && len(latest) == len(asked) {
				return answer{}, r.failure(latest)
			}
		case <-patience.Done():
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
		if !wait.Sleep(ctx, askAgainAfter) {
			return
		}
	}
}

// ask makes a new connection each time, since one that has failed backs off for ever longer.
func (r *router) ask(ctx context.Context, addr string) answer {
	conn, err := r.dial(addr)
	if err != nil {
		return answer{addr: addr, err: err}
	}
	defer conn.Close()
	resp, err := privatepb.NewPeersClient(conn).Locate(ctx, &privatepb.LocateRequest{})
	return answer{resp, addr, err}
}

// learn takes note of an answer, and returns why it is of no use if it is not.
func (r *router) learn(a answer) error {
	if a.err != nil {
		return a.err
	}
	if r.cluster = cmp.Or(r.cluster, a.GetCluster()); r.cluster != a.GetCluster() {
		return fmt.Errorf("the nimbus at %s belongs to another cluster", a.addr)
	}
	r.met = true
	for _, addr := range a.GetOthers() {
		if !slices.Contains(r.known, addr) {
			r.known = append(r.known, addr)
		}
	}
	return nil
}

// failure explains why no nimbus would do, from the last that each has said.
func (r *router) failure(latest map[string]error) error {
	var lines []string
	unreachable := true
	for _, addr := range slices.Compact(slices.Sorted(slices.Values(r.known))) {
		err, answered := latest[addr]
		switch {
		case !answered:
			err = explain(status.Error(codes.DeadlineExceeded, ""), addr, r.trust.Credentials())
		case err == nil:
			err = fmt.Errorf("the nimbus at %s is on standby, and no leader has answered", addr)
		default:
			err = explain(err, addr, r.trust.Credentials())
		}
		lines = append(lines, err.Error())
		unreachable = unreachable && errors.As(err, new(UnreachableError))
	}
	if unreachable {
		return UnreachableError(strings.Join(lines, "\n"))
	}
	return errors.New(strings.Join(lines, "\n"))
}
