package engine

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/codec"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Component is a declared spout or bolt. It does not change once a worker has it, so workers can share it.
//
// The generic functions below are where a stream's Go type is known. They leave closures behind, from which a worker
// builds typed emitters and receivers; nothing on a tuple's path uses reflection or boxes a value.
type Component struct {
	Name    string
	Streams []*Stream
	Inputs  []*Input // none for a spout
	Replays bool     // it is a spout of dead letters, and so sends to every bolt
	// KeepsLetters sends its dead letters to the local store, even if a bolt takes the topology's.
	KeepsLetters bool
	// NewReplayGuard, if set, makes the guard of the letters that are replayed to the bolts below this one.
	NewReplayGuard func() (ReplayGuard, error)

	TickEvery      time.Duration
	MessageTimeout time.Duration
	// Zero stands for the default.
	MaxPending, MaxPendingBytes, MaxTries int

	// For a checkpointed topology.
	States           []*keyed.Spec
	TimeOf           any // a spout's func(T) time.Time, if it has watermarks
	Delay, IdleAfter time.Duration
	TimerReach       time.Duration // how far past a value's time a bolt sets its event timers
	locate           any           // a spout's func(*T, *ID) Position
	stableName       any           // nil, or what SetStableName was given

	newExecutor func(*Task) executor
}

// IsSpout reports whether the component is a spout.
func (c *Component) IsSpout() bool { return len(c.Inputs) == 0 }

func (c *Component) maxTries() int { return cmp.Or(c.MaxTries, DefaultMaxTries) }

// Stream is one output of a component.
type Stream struct {
	Owner *Component
	Name  string
	Type  string // for people
	Shape string // the layout on the wire
	Read  bool   // a bolt subscribes to it, or a test collects it

	index      int
	codec      any                 // *codec.Codec[T]
	newEmitter func(*Task) emitter // with no subscriber yet

	// For a stream of dead letters.
	unwrap     func(any) deadletter.Letter
	emitLetter func(emitter, deadletter.Letter)
}

// path names the stream in a dead letter.
func (s *Stream) path() string { return s.Owner.Name + "/" + s.Name }

// Input is a bolt's subscription to a stream.
type Input struct {
	From     *Stream
	Grouping topov1.Grouping

	route       any // Route[T]
	newReceiver func(*Bolt) receiver
}

// Route says how the values of a stream are shared among a subscriber's tasks.
type Route[T any] struct {
	From     *Stream
	Grouping topov1.Grouping
	// Chained lets a sender execute its batches itself, whenever their receiver is in its worker and idle.
	Chained bool
	// NewHash returns a function that hashes a value's key, for the use of one task.
	NewHash func() func(*T) uint64
	// Choose is a custom grouping.
	Choose func(v T, tasks int, to []int) []int
}

// SpoutInstance is what a spout's factory built. Close may be nil.
type SpoutInstance[T, ID any] struct {
	Next    func(context.Context) (T, ID, error)
	Ack     func(ID)
	Partway func() bool // may be nil
	Close   func() error
	// CannotReplay says that the values that are left unacked at the end of the run are lost.
	CannotReplay bool
	// NextBatch and AckBatch, if they are set, are called in place of Next and Ack.
	NextBatch func(context.Context, []T, []ID) (int, error)
	AckBatch  func([]ID)
	// Replaces names the partition that the id's own takes the place of, and Note gives the note on its position.
	// Either may give "", or be nil.
	Replaces, Note func(ID) string
	// CaughtUp and TaskPartitions tell event time what to wait for. They are called beside Next, and either may be nil.
	CaughtUp       func(partition string) bool
	TaskPartitions func() []string
	// GonePartitions names, once each, those that checkpoints can forget. It is called beside Next, and may be nil.
	GonePartitions func() []string
	// Resume is needed in a checkpointed topology, but not by a replay spout.
	Resume func(context.Context, map[string]int64) (map[string]int64, error)

	// The queue's spout has these for a checkpointed topology, where Ack waits for a commit. completed is called when a
	// tree is complete, and prepare with the ids that a checkpoint is about to cover. That returns false if it cannot.
	completed func(ID)
	prepare   func([]ID) bool
}

// BoltInstance is what a bolt's factory built, with its methods bound to the task. The optional ones may be nil.
type BoltInstance struct {
	Handlers                 []any // for each input, a func(T) error
	Tick, Idle, Flush, Close func() error
	Timers                   map[*keyed.Spec]func(time.Time) // from BindTimers
	// Abandon is called, where it has an entry, with the key and the time of a timer that has become a dead letter.
	Abandon map[*keyed.Spec]func(key any, at time.Time) error
}

// AddStream gives c an output. If T cannot travel it returns the error beside a stream that serves for wiring only.
func AddStream[T any](c *Component, name string) (*Stream, error) {
	s := &Stream{Owner: c, Name: name, Type: reflect.TypeFor[T]().String(), index: len(c.Streams)}
	c.Streams = append(c.Streams, s)
	wire, err := codec.For[T]()
	if err != nil {
		return s, err
	}
	s.codec, s.Shape = wire, wire.Shape()
	pool := &sync.Pool{New: func() any { return &outletSet[T]{byID: map[int]*outlet[T]{}} }}
	s.newEmitter = func(t *Task) emitter {
		return &emitterOf[T]{task: t, codec: wire, pool: pool, tap: t.worker.cfg.Taps.Point(t.component.Name + "/" + name)}
	}
	return s, nil
}

// AddInput subscribes c to a stream of T.
func AddInput[T any](c *Component, r Route[T]) {
	index := len(c.Inputs)
	r.From.Read = true
	c.Inputs = append(c.Inputs, &Input{
		From: r.From, Grouping: r.Grouping, route: r,
		newReceiver: func(b *Bolt) receiver {
			return &receiverOf[T]{bolt: b, index: index, from: r.From, codec: r.From.codec.(*codec.Codec[T])}
		},
	})
}

// SetSpout makes c, which has one stream of T, a spout.
func SetSpout[T, ID any](c *Component, factory func(context.Context, *Task) (SpoutInstance[T, ID], error)) {
	c.newExecutor = func(t *Task) executor { return newSpout(t, factory) }
}

// SetLocate tells how to find the position of a spout's value, which a checkpointed topology needs.
func SetLocate[T, ID any](c *Component, locate func(*T, *ID) Position) { c.locate = locate }

// SetStableName tells how to find the name that a value's partition has in every run, where its position has another.
func SetStableName[ID any](c *Component, name func(*ID) string) { c.stableName = name }

// SetBolt makes c a bolt.
func SetBolt(c *Component, factory func(context.Context, *Bolt) (*BoltInstance, error)) {
	c.newExecutor = func(t *Task) executor { return newBolt(t, factory) }
}

// Timed reports whether the component sends watermarks.
func (c *Component) Timed() bool {
	return slices.ContainsFunc(append(componentsAbove(c.Inputs), c), func(c *Component) bool { return c.TimeOf != nil })
}

// componentsAbove returns each component whose values can reach one of the inputs, the nearest first.
func componentsAbove(inputs []*Input) (above []*Component) {
	for todo := slices.Clone(inputs); len(todo) > 0; todo = todo[1:] {
		if c := todo[0].From.Owner; c != nil && !slices.Contains(above, c) {
			above, todo = append(above, c), append(todo, c.Inputs...)
		}
	}
	return above
}
