package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/deadletter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// SetReplay makes c a spout whose values are dead letters. Each is delivered to where it failed, as a new root.
func SetReplay[ID any](
	c *Component, factory func(context.Context, *Task) (SpoutInstance[deadletter.Letter, ID], error),
) error {
	s, err := AddStream[deadletter.Letter](c, LetterStream)
	s.unwrap = func(v any) deadletter.Letter { return v.(deadletter.Letter) }
	s.newEmitter = func(t *Task) emitter { return &replayEmitter{task: t, emitters: map[replayTarget]*replayRoute{}} }
	c.Replays = true
	SetSpout(c, factory)
	SetLocate(c, func(l *deadletter.Letter, _ *ID) Position { return Position{Partition: l.ID} })
	return err
}

// replayEmitter is the emitter of a replay spout. It makes an emitter for each target of dead letters on first use.
type replayEmitter struct {
	task     *Task
	emitters map[replayTarget]*replayRoute
}

// A replayRoute delivers dead letters to one target, after the guards of the bolts upstream have seen them.
type replayRoute struct {
	emitter
	guard ReplayGuard
}

type replayTarget struct {
	component, input, valueType string
	task                        int // or anyTask
}

// anyTask is the task of a target whose grouping chooses the task again. The dead letters of all the bolt's tasks then
// share one emitter.
const anyTask = -1

func (r *replayEmitter) routeRoot(l *deadletter.Letter, _ int) error {
	target := replayTarget{l.Component, l.Input, l.Type, max(l.Task, 0)}
	e := cmp.Or(r.emitters[replayTarget{l.Component, l.Input, l.Type, anyTask}], r.emitters[target])
	if e == nil {
		var err error
		if e, err = r.connect(&target); err != nil {
			return err
		}
		r.emitters[target] = e
	}

	// The value gets the origin that it had when it failed. So the dead letter keeps its id if the value fails there
	// again, and the value's children get the ids that they would have had the first time.
	t, origin := r.task, max(deadletter.OriginOf(l), 1)
	if l.Input == "" {
		t.edges = acker.Edges(origin)
	} else {
		t.root, t.given = 0, acker.Anchor{Root: t.root, Edges: origin}
		defer func() { t.root, t.given = t.given.Root, acker.Anchor{} }()
	}
	return e.emitter.(storedRouter).routeStored(l.Value, e.guard)
}

func (*replayEmitter) fansOut() bool { return true }

// connect makes the emitter for a target, and sets the target's task to anyTask if it does not matter.
func (r *replayEmitter) connect(to *replayTarget) (*replayRoute, error) {
	placements := r.task.worker.layout.byName[to.component]
	if len(placements) == 0 || placements[0].component.Replays {
		return nil, fmt.Errorf("the topology has no component %.80q to replay it to", to.component)
	}
	c := placements[0].component
	inputs := inputsFor(c, to)
	var from *Stream
	switch {
	case len(inputs) > 0:
		from = inputs[0].From
	case c.IsSpout() && to.input == "":
		from = c.Streams[0]
	default:
		return nil, fmt.Errorf("%s has no input %.160q to replay it to, and no other of type %.160s", c.Name, to.input, to.valueType)
	}
	if from.Type != to.valueType {
		return nil, fmt.Errorf("its value is a %.160s, and that stream now carries %s", to.valueType, from.Type)
	}
	if len(inputs) == 0 {
		to.task = anyTask
		return &replayRoute{emitter: r.task.connect(from)}, nil
	}
	guard, err := guardAbove(inputs)
	if err != nil {
		return nil, err
	}

	index := slices.Index(c.Inputs, inputs[0])
	grouping := c.Inputs[index].Grouping
	switch grouping {
	case topov1.Grouping_GROUPING_ALL, topov1.Grouping_GROUPING_DIRECT, topov1.Grouping_GROUPING_CUSTOM:
		// Other tasks may already have processed their copies, so only the task that failed gets the value.
		grouping, placements = topov1.Grouping_GROUPING_GLOBAL, placements[to.task%len(placements):]
	default:
		to.task = anyTask
	}
	e := from.newEmitter(r.task)
	e.(storedRouter).subscribe(placements, index, grouping)
	return &replayRoute{e, guard}, nil
}

// inputsFor returns the inputs of c through which a dead letter's value may have come. The first choice is the input
// that the dead letter names. The second is the inputs of the value's type that are downstream of its sender, as when a
// bolt has been inserted between the two. The last is all inputs of the value's type.
func inputsFor(c *Component, to *replayTarget) []*Input {
	if i := slices.IndexFunc(c.Inputs, func(in *Input) bool { return in.From.path() == to.input }); i >= 0 {
		return c.Inputs[i : i+1]
	}
	fitting := slices.DeleteFunc(slices.Clone(c.Inputs), func(in *Input) bool { return in.From.Type != to.valueType })
	sender, _, _ := strings.Cut(to.input, "/")
	below := slices.DeleteFunc(slices.Clone(fitting), func(in *Input) bool {
		return !slices.ContainsFunc(componentsAbove([]*Input{in}), func(c *Component) bool { return c.Name == sender })
	})
	if len(below) > 0 {
		return below
	}
	return fitting
}

func (r *replayEmitter) flush() {
	for _, e := range r.emitters {
		e.flush()
	}
}

// A ReplayGuard sees, and may change, the value of a dead letter before it is replayed. It is given a pointer to the value.
type ReplayGuard = func(value any) error

// guardAbove returns a guard that applies the guards of all the components upstream of the inputs, farthest first.
func guardAbove(inputs []*Input) (ReplayGuard, error) {
	var guards []ReplayGuard
	for _, c := range slices.Backward(componentsAbove(inputs)) {
		if c.NewReplayGuard == nil {
			continue
		}
		guard, err := c.NewReplayGuard()
		if err != nil {
			return nil, fmt.Errorf("%s must see it before it is replayed, and cannot: %w", c.Name, err)
		}
		guards = append(guards, guard)
	}
	return func(value any) error {
		for _, guard := range guards {
			if err := guard(value); err != nil {
				return err
			}
		}
		return nil
	}, nil
}
