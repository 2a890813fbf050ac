package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/topo/topo/internal/cli/bundle"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Program is the code that a topology's workers run. Set either Path or Graph.
type Program struct {
	// Path is a built binary, or a main package that the go command can build. The client runs the program once on this
	// machine to learn its graph, and uploads it.
	Path string
	// Tags are the build tags for a package, separated by commas.
	Tags string
	// Files are put in each worker's folder.
	Files []string
	// Env holds NAME=VALUE variables for the workers. They are stored in etcd, so they must not be secrets.
	Env []string

	// Graph, from Topology.Graph, submits no binary. It is for supervisors that run workers in their own process, with
	// supervisor.Config.Work.
	Graph *topov1.Graph

	// Args are the binary's arguments or, with a Graph, the Args of the supervisor's Job.
	Args []string
}

// Submission is a program and how to run it.
type Submission struct {
	Program
	// Name and Workers, if set, replace the ones in the topology's code.
	Name    string
	Workers uint32
	// Savepoint, if set, is the URL of the state to start from.
	Savepoint string
	// ForgetHosts lets pinned tasks go to other hosts than in an earlier submission. Their old files are not moved.
	ForgetHosts bool
}

// Submit starts a topology, and returns its status once all its workers run. If a worker fails to start, Submit removes
// the topology again. After any other error, such as a time-out, the topology may still be submitted: the error's text
// says so, and [Client.Status] returns [ErrNotFound] if no topology has the name.
func (c *Client) Submit(ctx context.Context, s Submission) (*topov1.TopologyStatus, error) {
	b, err := c.bundle(ctx, s.Program, nil)
	if err != nil {
		return nil, advice.ForGo(err)
	}
	defer b.Close()
	result, err := c.control.Submit(ctx, &topov1.SubmitRequest{
		Graph: b.Graph, Program: b.Program, Name: s.Name, Workers: s.Workers, Savepoint: s.Savepoint, ForgetHosts: s.ForgetHosts,
	}, control.Upload{Blobs: b.Blobs}, c.timeout)
	return result.Status, advice.ForGo(err)
}

// Upgrade puts a new revision of a running topology on trial, and returns the revision once it is accepted. If the trial
// fails, Upgrade returns an error when the earlier revision runs again. terms say how long the trial lasts and what
// fails it. Nil means the defaults of `topo upgrade`.
//
// What p leaves out stays as it is: the binary if Path is empty, the arguments if Args is nil, and the files and
// variables that p does not replace. The cluster finishes the trial even if ctx ends.
func (c *Client) Upgrade(ctx context.Context, name string, p Program, terms *topov1.TrialTerms) (*topov1.Revision, error) {
	before, current, err := c.control.UpgradeBase(ctx, name)
	if err != nil {
		return nil, advice.ForGo(err)
	}
	b, err := c.bundle(ctx, p, &bundle.Base{Program: current.GetProgram(), Fetch: c.control.Download})
	if err != nil {
		return nil, advice.ForGo(err)
	}
	defer b.Close()
	resp, err := c.control.Upgrade(ctx, &topov1.UpgradeRequest{
		Name: name, Graph: b.Graph, Program: b.Program, Terms: terms, Deployment: before.GetDeployment(), Replaces: current.GetNumber(),
	}, control.Upload{Blobs: b.Blobs})
	if err != nil {
		return nil, advice.ForGo(err)
	}
	return c.awaitTrial(ctx, name, before, resp)
}

// Rollback starts a new revision with the program of an earlier one, and returns the revision that then runs. The new
// revision has a trial, with terms as in [Client.Upgrade]. [Client.History] lists the revisions.
//
// With revision 0 it calls off the upgrade that is on trial, or else goes back to the revision before the current one.
func (c *Client) Rollback(ctx context.Context, name string, revision uint64, terms *topov1.TrialTerms) (*topov1.Revision, error) {
	before, err := c.control.History(ctx, name)
	if err != nil {
		return nil, advice.ForGo(err)
	}
	resp, err := c.control.Rollback(ctx, name, before, revision, terms)
	if err != nil {
		return nil, advice.ForGo(err)
	}
	return c.awaitTrial(ctx, name, before, resp)
}

func (c *Client) awaitTrial(ctx context.Context, name string, before release.History, resp *topov1.UpgradeResponse) (*topov1.Revision, error) {
	end, err := c.control.AwaitTrial(ctx, control.Trial{Name: name, Before: before, Response: resp, Timeout: c.timeout, Progress: func(string) {}})
	return end.Revision, advice.ForGo(cmp.Or(err, end.Failure))
}

// bundle builds p. In an upgrade, base is the program that p changes.
func (c *Client) bundle(ctx context.Context, p Program, base *bundle.Base) (*bundle.Bundle, error) {
	switch {
	case p.Graph == nil && p.Path == "" && base == nil:
		return nil, errors.New("set Program.Path or Program.Graph")
	case p.Graph == nil:
		return bundle.Make(ctx, bundle.Spec{
			Target: p.Path, Tags: p.Tags, Files: p.Files, Env: p.Env, Args: p.Args, Timeout: c.timeout, Base: base,
		})
	case p.Path != "" || p.Tags != "" || len(p.Files)+len(p.Env) > 0:
		return nil, errors.New("Program.Graph submits no binary, so it cannot be combined with Path, Tags, Files or Env")
	case p.Args == nil && base != nil:
		p.Args = base.Program.GetArgs()
	}
	return &bundle.Bundle{Graph: p.Graph, Program: &topov1.Program{Args: p.Args}}, nil
}
