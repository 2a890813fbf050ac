package topology

import (
	"log/slog"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
)

// Task is one running instance of a component. The runtime gives it to the component's factory. Its methods are safe
// on any goroutine.
type Task struct{ hiddenTask }

// hiddenTask lets Topo's own connectors use the methods of the engine's task that are not public.
type hiddenTask = opaque.Field[*engine.Task]

func (t Task) task() *engine.Task { return opaque.Unwrap(t.hiddenTask) }

// Topology is the name under which the topology runs.
func (t Task) Topology() string { return t.task().Topology() }

// Component is the name of the task's component.
func (t Task) Component() string { return t.task().Component() }

// Index is the task's place among those of its component, from 0 to Count() - 1.
func (t Task) Index() int { return t.task().Index() }

// Count is the number of the component's tasks, in all workers.
func (t Task) Count() int { return t.task().CountOf(t.task().Component()) }

// CountOf is the number of tasks that the named component has, or 0 if there is no such component.
func (t Task) CountOf(component string) int { return t.task().CountOf(component) }

// HostID identifies the host. It is the supervisor's id or, in a standalone run, the host name.
func (t Task) HostID() string { return t.task().HostID() }

// Dir returns a folder on this host that outlives restarts and resubmits. It is keyed by the names of the topology
// and the component, so the component's tasks on one host share it. It fails if another run has the topology's folder.
func (t Task) Dir() (string, error) { return t.task().Dir() }

// ID returns a name that this task keeps across restarts and resubmits. No other task that runs at the same time has
// it, in any cluster or standalone run. It has at most 200 ASCII letters, digits, '_', '.' and '-'. ID fails when Dir
// does.
func (t Task) ID() (string, error) { return t.task().ID() }

// HasSuccessor reports, during Close, whether every task of the component is about to be replaced by a task with the
// same [Task.ID]. That is the case in an upgrade, and in a rebalance that does not shrink the component. A spout that
// is a member of a consumer group, or holds a lease under its ID, can then leave that in place for its successor
// instead of causing a reassignment.
func (t Task) HasSuccessor() bool { return t.task().HasSuccessor() }

// Deactivated reports whether the topology is deactivated, so that Next is not called again until it is activated.
// A spout that is a server can then tell its senders to try later.
func (t Task) Deactivated() bool { return t.task().Deactivated() }

// Logger returns the topology's logger, with attributes that name the task.
func (t Task) Logger() *slog.Logger { return t.task().Logger() }

// SetProblem shows a condition in the topology's status, such as a table that cannot be written, until it is called
// for the same subject with a nil error. The start and the end of the condition are logged.
func (t Task) SetProblem(subject string, err error) { t.task().SetProblem(subject, err) }
