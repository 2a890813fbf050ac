// Package control is the client side of nimbus's API, shared by the topo command and by nimbus/client. Its calls go to
// whichever nimbus can serve them, fail over when the leader changes, and return once the outcome of a command is
// known. gRPC statuses become errors that a user can act on.
package control

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// callTimeout bounds a call that does not wait for workers. Nimbus's own deadlines are shorter, and explain more.
const callTimeout = time.Minute

// Client talks to a cluster through whichever of its nimbuses can serve each call.
type Client struct {
	addr     string // the list of addresses that Dial was given
	conn     *router
	api      topov1.NimbusClient
	releases topov1.ReleasesClient
}

// Dial returns a client of the nimbuses at addr, a comma-separated list in which one live nimbus is enough. It connects
// on first use, with TLS if certs names a folder of certificates. Without TLS, owners are the other users of this
// machine whose nimbus the client will trust.
func Dial(addr, certs string, owners ...string) (*Client, error) {
	creds, err := pki.Load(certs, "")
	if err != nil {
		return nil, advice.Errorf("%s: %w", advice.ClientCerts, err)
	}
	trust, err := endpoint.ClientTrust(creds, owners)
	if err != nil {
		return nil, err
	}
	conn, err := newRouter(addr, trust)
	if err != nil {
		return nil, advice.Errorf("%s: %w", advice.Nimbus, err)
	}
	return &Client{
		addr: addr, conn: conn, api: topov1.NewNimbusClient(conn), releases: topov1.NewReleasesClient(conn),
	}, nil
}

// Close ends the connections.
func (c *Client) Close() { c.conn.close() }

// unary makes a call that does not wait for workers, and returns its error as explain words it.
func unary[Req, Resp any](ctx context.Context, c *Client, call func(context.Context, Req, ...grpc.CallOption) (Resp, error),
	req Req,
) (Resp, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := call(ctx, req)
	return resp, c.explain(err)
}

// List returns every topology, without counts.
func (c *Client) List(ctx context.Context) ([]*topov1.TopologyStatus, error) {
	resp, err := unary(ctx, c, c.api.List, &topov1.ListRequest{})
	return resp.GetTopologies(), err
}

// Names returns the names of the topologies. It is cheaper than List, because nimbus asks no supervisor.
func (c *Client) Names(ctx context.Context) (names []string, err error) {
	resp, err := unary(ctx, c, c.api.List, &topov1.ListRequest{NamesOnly: true})
	for _, t := range resp.GetTopologies() {
		names = append(names, t.GetName())
	}
	return names, err
}

// Status returns a topology with its workers' fresh reports.
func (c *Client) Status(ctx context.Context, name string) (*topov1.TopologyStatus, error) {
	return unary(ctx, c, c.api.Status, &topov1.StatusRequest{Name: name})
}

// Acknowledge clears the findings that remain until an operator has seen them, and returns those findings.
func (c *Client) Acknowledge(ctx context.Context, name string) ([]*topov1.Finding, error) {
	resp, err := unary(ctx, c, c.api.Acknowledge, &topov1.AcknowledgeRequest{Name: name})
	return resp.GetFindings(), err
}

// Kill returns when the topology is gone. Nimbus bounds the wait.
func (c *Client) Kill(ctx context.Context, req *topov1.KillRequest) (*topov1.KillOutcome, error) {
	if req.GetDeployment() == "" { // a repeated call must not kill a later submission of the name
		h, err := c.History(ctx, req.GetName())
		if err != nil {
			return nil, err
		}
		req = proto.CloneOf(req)
		req.Deployment = h.GetDeployment()
	}
	killed, err := c.api.Kill(ctx, req)
	if err == nil && killed.GetSummary() == "" { // a nimbus of an earlier release sends no totals
		killed = outcome.Kill(req.GetName(), killed)
	}
	return killed, c.explain(err)
}

// Result is the outcome of a command, and the topology's status at that time. Status is nil if the topology is gone.
type Result struct {
	Outcome *topov1.Outcome
	Status  *topov1.TopologyStatus
}

// Err returns the outcome as an error if the command is still pending, was overridden or has failed.
func (r Result) Err() error {
	switch r.Outcome.GetState() {
	case outcome.Pending, outcome.Overridden, outcome.Failed:
		return errors.New(strings.TrimSpace(view.NewOutcome(r.Outcome).Table()))
	}
	return nil
}

// SetActive activates or deactivates a topology, and returns when every worker has that order or the time is up.
func (c *Client) SetActive(ctx context.Context, name string, active bool, timeout time.Duration) (Result, error) {
	return c.command(ctx, name, timeout, func(ctx context.Context, deployment string) (outcomeReply, error) {
		return c.api.SetActive(ctx, &topov1.SetActiveRequest{
			Name: name, Active: active, Wait: durationpb.New(timeout), Deployment: deployment,
		})
	})
}

// outcomeReply is the reply to a call in which nimbus waits for the outcome.
type outcomeReply interface {
	GetOutcome() *topov1.Outcome
	GetStatus() *topov1.TopologyStatus
}

// command makes a call in which nimbus waits for the outcome. The call carries the id of the current deployment, so
// that a retry cannot affect a later submission under the same name.
func (c *Client) command(ctx context.Context, name string, timeout time.Duration,
	call func(ctx context.Context, deployment string) (outcomeReply, error),
) (Result, error) {
	h, err := c.History(ctx, name)
	if err != nil {
		return Result{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, timeout+callTimeout)
	defer cancel()
	reply, err := call(bounded, h.GetDeployment())
	switch {
	case err != nil && refused(err):
		return Result{}, c.explain(err)
	case err != nil:
		return Result{}, advice.Errorf("%w\nAn order that was stored still holds, as %s shows",
			c.explain(err), advice.Command("status", name))
	case reply.GetOutcome() == nil:
		st, err := c.Status(ctx, name)
		summary := "the request is stored, and this nimbus, of an earlier release, does not say what becomes of it: see `topo status`"
		return Result{&topov1.Outcome{Summary: summary}, st}, err
	}
	return Result{reply.GetOutcome(), reply.GetStatus()}, nil
}

// poll fetches the topology's status until check returns true or an error, or the time is up. It returns the last
// status.
func (c *Client) poll(ctx context.Context, name string, timeout time.Duration,
	check func(*topov1.TopologyStatus) (bool, error),
) (*topov1.TopologyStatus, error) {
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		st, err := c.Status(ctx, name)
		if err != nil {
			return nil, err
		}
		if done, err := check(st); done || err != nil {
			return st, err
		}
		if time.Now().After(deadline) {
			return st, fmt.Errorf("gave up waiting after %v", timeout)
		}
		if !wait.Sleep(ctx, pause) {
			return st, ctx.Err()
		}
	}
}

// problemLines lists a topology's problems for the end of an error message, each after a line break. st may be nil.
func problemLines(st *topov1.TopologyStatus) (lines string) {
	for _, problem := range outcome.Problems(st) {
		lines += "\n  " + problem
	}
	return lines
}

// Each of these matches, with errors.Is, every error of the type that has its name.
var (
	ErrNotFound    = errors.New("the cluster has no such topology")
	ErrUnreachable = errors.New("no nimbus can be reached")
)

// NotFoundError says that the cluster does not know a topology.
type NotFoundError struct{ error }

func (e NotFoundError) Unwrap() []error { return []error{e.error, ErrNotFound} }

// UnreachableError says that nothing answers at nimbus's address. It has the addresses that were tried, and advice.
type UnreachableError struct{ error }

func (e UnreachableError) Unwrap() []error { return []error{e.error, ErrUnreachable} }

func isNotFound(err error) bool { return errors.As(err, new(NotFoundError)) }

func (c *Client) explain(err error) error { return explain(err, c.addr, c.conn.trust) }

// explain turns the gRPC status of a call to the nimbus at addr into an error for a user. It returns other errors
// unchanged.
func explain(err error, addr string, trust *endpoint.Trust) error {
	s, isStatus := status.FromError(err)
	if !isStatus {
		return err
	}
	switch s.Code() {
	case codes.OK:
		return nil
	case codes.Canceled:
		return context.Canceled
	case codes.Unavailable:
		if cause := endpoint.Mistrust(err, trust); cause != nil {
			return fmt.Errorf("cannot talk to nimbus at %s: %w", addr, cause)
		}
		return UnreachableError{advice.Errorf("cannot reach nimbus at %s: start it with `topo dev` or `topo nimbus`, or "+
			"give its address with %s (%s)", addr, advice.Remedy{CLI: "--nimbus or TOPO_NIMBUS", Go: "Config.Nimbus"}, s.Message())}
	case codes.Unimplemented:
		return advice.Errorf("%s is not a nimbus, or is one of another version: check %s (%s)", addr, advice.Nimbus, s.Message())
	case codes.NotFound:
		return NotFoundError{advice.FromStatus(s)}
	case codes.DeadlineExceeded:
		return fmt.Errorf("nimbus at %s did not answer in time: check its log", addr)
	default:
		return advice.FromStatus(s)
	}
}

// Savepoint makes a topology take a savepoint, and returns its URL.
func (c *Client) Savepoint(ctx context.Context, name string, timeout time.Duration) (string, error) {
	call, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resp, err := c.api.Savepoint(call, &topov1.SavepointRequest{Name: name})
	if status.Code(err) == codes.DeadlineExceeded {
		return "", advice.Errorf("%s has taken no savepoint within the %s %v%s",
			name, advice.Remedy{CLI: "--timeout of", Go: "Config.Timeout of"}, timeout, c.ProblemLines(ctx, name))
	}
	return resp.GetUrl(), c.explain(err)
}

// Letters returns the dead letters of the whole cluster.
func (c *Client) Letters() admin.Store { return admin.Remote(c.conn, c.explain) }

// Idle returns the check by which a replay learns that the topology's workers are not taking dead letters at present.
func (c *Client) Idle(name string) admin.Idle {
	return func(ctx context.Context) (string, error) {
		st, err := c.Status(ctx, name)
		if err != nil && !isNotFound(err) {
			return "", err
		}
		return admin.IdleIn(name, st), nil
	}
}

// ProblemLines lists a topology's problems for the end of an error message, each after a line break. The result is
// empty if the status cannot be fetched.
func (c *Client) ProblemLines(ctx context.Context, name string) string {
	st, _ := c.Status(ctx, name)
	return problemLines(st)
}
