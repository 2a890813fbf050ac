// Package client submits and manages the topologies of a cluster from Go, as the topo command does.
//
// A [Client] finds the cluster's leader and retries a call on the next leader if that one is lost. A method that changes
// a topology returns once the workers have carried out the change, or with the reason why they have not.
// For the rest of nimbus's API, use the generated clients in package topov1.
package client

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Test for these errors with errors.Is.
var (
	ErrNotFound    = control.ErrNotFound    // the cluster has no such topology
	ErrUnreachable = control.ErrUnreachable // no nimbus can be reached
)

// Config says how to reach a cluster. The zero value reaches `topo dev` on this machine.
type Config struct {
	// Nimbus lists the addresses of the nimbuses, as HOST:PORT. One that is running is enough.
	Nimbus []string
	// Certs is an admin's or a reader's folder of certificates, from `topo certs`. It turns TLS on.
	Certs string
	// Without TLS the client trusts only a nimbus that its own user runs. NimbusUsers lists more users of this machine.
	NimbusUsers []string
	// Timeout limits each wait for a program to report its graph, for workers to start or to apply a change, and for a
	// savepoint. The default is 5 minutes. A change that nimbus has stored stays in force after a time-out.
	Timeout time.Duration
}

// Client is a connection to a cluster. It is safe for concurrent use.
type Client struct {
	control *control.Client
	timeout time.Duration
}

// Connect returns a client, which the caller must close. It opens its connections on first use.
func Connect(cfg Config) (*Client, error) {
	if cfg.Timeout < 0 || cfg.Timeout > 365*24*time.Hour {
		return nil, errors.New("Config.Timeout must be from 0 to a year")
	}
	c, err := control.Dial(cmp.Or(strings.Join(cfg.Nimbus, ","), endpoint.DefaultNimbus), cfg.Certs, cfg.NimbusUsers...)
	if err != nil {
		return nil, advice.ForGo(err)
	}
	return &Client{c, cmp.Or(cfg.Timeout, 5*time.Minute)}, nil
}

// Close closes the connections. It does not affect any topology.
func (c *Client) Close() { c.control.Close() }

// List returns every topology with its health, but without its counts.
func (c *Client) List(ctx context.Context) ([]*topov1.TopologyStatus, error) {
	list, err := c.control.List(ctx)
	return list, advice.ForGo(err)
}

// Status returns a topology's health, workers and current counts.
func (c *Client) Status(ctx context.Context, name string) (*topov1.TopologyStatus, error) {
	status, err := c.control.Status(ctx, name)
	return status, advice.ForGo(err)
}

// History returns the revisions of a topology that the cluster has kept, oldest first.
func (c *Client) History(ctx context.Context, name string) ([]*topov1.Revision, error) {
	history, err := c.control.History(ctx, name)
	return history.GetRevisions(), advice.ForGo(err)
}

// Activate lets a topology's spouts take input again.
func (c *Client) Activate(ctx context.Context, name string) error {
	return resultErr(c.control.SetActive(ctx, name, true, c.timeout))
}

// Deactivate stops a topology's spouts from taking input. Its pending tuples are still processed.
func (c *Client) Deactivate(ctx context.Context, name string) error {
	return resultErr(c.control.SetActive(ctx, name, false, c.timeout))
}

// Rebalance changes a topology's number of workers, unless workers is 0, and the task counts of the components in tasks.
// It spreads the topology over the present hosts, and returns when the new workers run.
func (c *Client) Rebalance(ctx context.Context, name string, workers uint32, tasks map[string]uint32) error {
	return resultErr(c.control.Rebalance(ctx, &topov1.RebalanceRequest{Name: name, Workers: workers, Tasks: tasks}, c.timeout))
}

// Savepoint copies a running topology's state, and returns the copy's URL for [Submission.Savepoint].
func (c *Client) Savepoint(ctx context.Context, name string) (string, error) {
	url, err := c.control.Savepoint(ctx, name, c.timeout)
	return url, advice.ForGo(err)
}

// Kill drains a topology and frees its name. The outcome says whether it drained within its own drain time-out.
func (c *Client) Kill(ctx context.Context, name string) (*topov1.KillOutcome, error) {
	outcome, err := c.control.Kill(ctx, &topov1.KillRequest{Name: name})
	return outcome, advice.ForGo(err)
}

func resultErr(result control.Result, err error) error {
	return advice.ForGo(cmp.Or(err, result.Err()))
}
