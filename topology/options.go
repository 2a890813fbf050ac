package topology

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/dataplane/acker"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxTasks is the number of tasks that a component can have.
const maxTasks = 4000

// The most that one task can claim.
const (
	maxCores  = 4096
	maxMemory = 64 << 40
)

// Setting configures a whole topology, and is passed to [New]. For one component, see [Option].
type Setting struct{ apply func(*Topology) error }

// DataDir sets where a standalone topology keeps its dead letters and its tasks' folders, below the topology's name.
// The default is ./topo-data. A run that stores nothing leaves nothing there. On a cluster the supervisor provides the
// folder.
func DataDir(dir string) Setting {
	return Setting{func(t *Topology) error {
		t.dataDir = dir
		if dir == "" {
			return errors.New("DataDir is empty: name a folder")
		}
		return nil
	}}
}

// Logger sets the logger of the runtime and the tasks. The default is [slog.Default].
func Logger(l *slog.Logger) Setting {
	return Setting{func(t *Topology) error { t.logger = l; return nil }}
}

// DrainTimeout sets how long a drain may take. The default is 30 s. Values that are still unacked then are left for the
// next run.
func DrainTimeout(d time.Duration) Setting {
	return Setting{func(t *Topology) error { t.drainTimeout = d; return checkPeriod("DrainTimeout", d) }}
}

// MaxDeadLetterBytes sets the size at which each host's store of dead letters is full. The default is 1 GiB. A task
// that has a dead letter for a full store waits, and reports that in its status. Nothing is dropped.
func MaxDeadLetterBytes(n int) Setting {
	return Setting{func(t *Topology) error {
		t.maxLetterBytes = int64(n)
		return checkRange("MaxDeadLetterBytes", n, math.MaxInt)
	}}
}

// Workers sets the number of workers on a cluster, unless the submitter chooses a number.
func Workers(n int) Setting {
	return Setting{func(t *Topology) error { t.workers = n; return checkRange("Workers", n, maxTasks) }}
}

// Option configures one component, and is passed to [AddSpout] or [AddBolt]. The package overview lists which options
// are for spouts and which for bolts. An option on the wrong kind of component keeps the topology from running.
type Option struct {
	apply func(*component) error
	hiddenOptions
}

// hiddenOptions carries the options that only packages window and logs give.
type hiddenOptions = opaque.Field[option.Private]

func (c *component) applyPrivate(p option.Private) {
	c.refuse(p.Mistake)
	c.TimerReach = max(c.TimerReach, p.TimerReach)
	c.KeepsLetters = c.KeepsLetters || p.LocalDeadLetters
	if p.NewReplayGuard != nil {
		c.NewReplayGuard = p.NewReplayGuard
	}
	if p.Numbering != nil {
		c.Numbering = p.Numbering
	}
	c.EmitsOnce = c.EmitsOnce || p.EmitsOnce
	if p.Identify != nil {
		c.identify = p.Identify
	}
	if p.ConfigKeys != nil {
		c.configuration = &topov1.Configuration{Keys: map[string]string{}}
		for optionName, key := range p.ConfigKeys {
			c.configuration.Keys[optionName] = printable.UTF8(key)
		}
	}
}

// Tasks sets the number of the component's tasks, from 1, the default, to 4,000.
func Tasks(n int) Option {
	return Option{apply: func(c *component) error { c.tasks = n; return checkRange("Tasks", n, maxTasks) }}
}

// TickEvery sets the period, of 1 ms or more, at which a [Ticker] bolt's Tick method is called. Ticks do not queue
// behind inputs: a tick that is due runs before the next input. Ticks that a long call has delayed are merged into one.
func TickEvery(period time.Duration) Option {
	return Option{apply: func(c *component) error {
		if c.isSpout {
			return errors.New("TickEvery is for bolts: a spout can wait for a timer in Next")
		}
		c.TickEvery = period
		return checkPeriod("TickEvery", period)
	}}
}

// MaxPending sets how many unacked values each task of a spout may have before Next is no longer called. By default the
// tasks share 32,768, and each gets at least 1,024.
func MaxPending(n int) Option {
	return spoutOption("MaxPending", checkRange("MaxPending", n, acker.MaxSlots), func(c *component) { c.MaxPending = n })
}

// MaxPendingBytes bounds the memory of each task's pending values: a spout's unacked roots, or a bolt's held inputs. At
// the bound, the task takes no more input. By default a spout's tasks share 16 MiB, and each gets at least 2 MiB.
//
// A bolt's held inputs and those that wait for a retry share one bound. By default it is 16 MiB for each task, and an
// input that waits for a retry counts a quarter of its size, so 64 MiB of them fit. With this option both count in full.
func MaxPendingBytes(n int) Option {
	return Option{apply: func(c *component) error {
		c.MaxPendingBytes = n
		return checkRange("MaxPendingBytes", n, math.MaxInt)
	}}
}

// MaxTries sets how often the tree of a spout's value may fail before the value is dead-lettered. In a topology with
// [State], it sets how often each bolt tries an input that comes from this spout. The default is 5, which takes 3 s:
// the back-off doubles from 200 ms up to 5 s. Outages and lost workers do not count as tries.
func MaxTries(n int) Option {
	return spoutOption("MaxTries", checkRange("MaxTries", n, math.MaxInt32), func(c *component) { c.MaxTries = n })
}

// MessageTimeout makes a spout replay a root whose tree is not complete in time, as Storm does. Such a replay does not
// count as a try. The time-out is off by default, because lost workers are detected without it, and a replay only adds
// to the load of a slow sink.
func MessageTimeout(d time.Duration) Option {
	return spoutOption("MessageTimeout", checkPeriod("MessageTimeout", d), func(c *component) { c.MessageTimeout = d })
}

// Needs declares the cores and the bytes of memory that each of the component's tasks takes, such as 0.5 and 256<<20.
// A cluster places tasks only where that much is unclaimed. Neither is enforced, and zero claims nothing.
func Needs(cores float64, memoryBytes int) Option {
	return Option{apply: func(c *component) error {
		if !(cores >= 0 && cores <= maxCores) || memoryBytes < 0 || int64(memoryBytes) > maxMemory {
			return fmt.Errorf("Needs(%g, %d) is out of range: use 0 to %d cores, and 0 to 64 TiB", cores, memoryBytes, maxCores)
		}
		c.resources = &topov1.Resources{CpuMillis: uint64(math.Ceil(cores * 1000)), MemoryBytes: uint64(memoryBytes)}
		return nil
	}}
}

// OnHost runs the component on a host that has all the given labels, or on any host if there are none, and pins it
// there. Its tasks do not move, even when the host is lost. Use it for a component that reads or writes a host's own
// files. It has no effect on a standalone topology.
func OnHost(labels map[string]string) Option { return placement(labels, false) }

// OnEachHost is like [OnHost], and runs the component, with its number of [Tasks], on every host that matches.
func OnEachHost(labels map[string]string) Option { return placement(labels, true) }

func placement(labels map[string]string, eachHost bool) Option {
	return Option{apply: func(c *component) error {
		if c.placement != nil {
			return errors.New("it is placed twice: give one OnHost or OnEachHost, with all the labels")
		}
		c.placement = &topov1.Placement{Labels: maps.Clone(labels), EachHost: eachHost}
		return nil
	}}
}

func spoutOption(optionName string, invalid error, set func(*component)) Option {
	return Option{apply: func(c *component) error {
		if !c.isSpout {
			return fmt.Errorf("%s is for spouts: set it on the spout that feeds this bolt", optionName)
		}
		set(c)
		return invalid
	}}
}

func checkRange(optionName string, n, most int) error {
	if n < 1 || n > most {
		return fmt.Errorf("%s(%d) is out of range: use 1 to %d", optionName, n, most)
	}
	return nil
}

func checkPeriod(optionName string, d time.Duration) error {
	if d < time.Millisecond {
		return fmt.Errorf("%s(%s) is too short: use 1ms or more, such as 5*time.Second", optionName, d)
	}
	return nil
}
