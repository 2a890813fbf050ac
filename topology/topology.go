package topology

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/dataplane/recovery"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Topology is a graph of spouts and bolts. Declare it on one goroutine, and add nothing once it runs.
type Topology struct {
	testHook

	name           string
	dataDir        string
	logger         *slog.Logger
	drainTimeout   time.Duration
	workers        int
	maxLetterBytes int64
	checkpoints    recovery.Config
	endpoint       MetricsEndpoint

	components []*component
	letters    *engine.Stream // nil until DeadLetters is called
	errs       []error
	running    atomic.Pointer[standaloneRun] // of the latest Run
}

// component is a spout or a bolt as it was declared.
type component struct {
	*engine.Component
	topology      *Topology
	isSpout       bool
	tasks         int
	placement     *topov1.Placement
	resources     *topov1.Resources
	configuration *topov1.Configuration

	keys        []reflect.Type // the key types of its Fields groupings
	methods     []namedMethod
	timers      []*keyed.Spec // from OnTimer
	unresumable error         // why the spout cannot take part in checkpoints

	identify func(pointer any) uint64 // see option.Private
}

// New returns an empty topology. Its name and those of its components have 1 to 63 ASCII letters, digits, '_', '.'
// or '-', and start with a letter or a digit.
func New(topologyName string, settings ...Setting) *Topology {
	t := &Topology{name: topologyName, dataDir: "topo-data", drainTimeout: 30 * time.Second, maxLetterBytes: 1 << 30}
	t.testHook = opaque.Wrap[engine.RehearsalHook](t.rehearse)
	t.checkpoints.Every = 5 * time.Second
	t.errs = append(t.errs, name.Check("topology", topologyName))
	for _, s := range settings {
		if s.apply != nil {
			t.errs = append(t.errs, s.apply(t))
		}
	}
	return t
}

func (t *Topology) log() *slog.Logger { return cmp.Or(t.logger, slog.Default()) }

func (t *Topology) add(componentName string, isSpout bool, opts []Option) *component {
	c := &component{Component: &engine.Component{Name: componentName}, topology: t, isSpout: isSpout, tasks: 1}
	t.errs = append(t.errs, name.Check("component", componentName))
	// Names become folders, and some file systems ignore case.
	if slices.ContainsFunc(t.components, func(o *component) bool { return strings.EqualFold(o.Name, componentName) }) {
		c.refuse(errors.New("another component has this name, letter case aside: give each its own"))
	}
	t.components = append(t.components, c)
	for _, o := range opts {
		c.applyPrivate(opaque.Unwrap(o.hiddenOptions))
		if o.apply != nil {
			c.refuse(o.apply(c))
		}
	}
	return c
}

// refuse records err as a mistake in the component's declaration, unless err is nil.
func (c *component) refuse(err error) {
	if err != nil {
		c.topology.errs = append(c.topology.errs, c.named(err))
	}
}

// named adds the component's kind and name to err. It returns nil for nil.
func (c *component) named(err error) error {
	if err == nil {
		return nil
	}
	kind := "bolt"
	if c.isSpout {
		kind = "spout"
	}
	return fmt.Errorf("%s %q: %w", kind, c.Name, err)
}

// check returns every mistake in the declaration.
func (t *Topology) check() error {
	err := errors.Join(errors.Join(t.errs...), t.checkCheckpoints())
	if err == nil && !slices.ContainsFunc(t.components, func(c *component) bool { return c.isSpout }) {
		err = errors.New("it has no spout: add one with AddSpout")
	}
	if err != nil {
		return t.cannotRun(err)
	}
	return nil
}

func (t *Topology) cannotRun(err error) error {
	return fmt.Errorf("topology %q cannot run: %w", t.name, err)
}

func (t *Topology) engineComponents() []*engine.Component {
	components := make([]*engine.Component, len(t.components))
	for i, c := range t.components {
		components[i] = c.Component
	}
	return components
}
