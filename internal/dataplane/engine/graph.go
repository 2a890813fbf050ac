package engine

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/codec"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Component is a declared spout or bolt. It does not change once a worker has it, so workers can share it.
//
// Only the generic functions below know a stream's Go type. They store closures, from which a worker builds typed
// emitters and receivers, so nothing on a tuple's path uses reflection or boxes a value.
type Component struct {
	Name    string
	Streams []*Stream
	Inputs  []*Input // none for a spout
	Replays bool     // the component is a spout of dead letters, and can send to every bolt
	// KeepsLetters sends the component's dead letters to the local store, even if a bolt subscribes to the topology's
	// dead letters.
	KeepsLetters bool
	// NewReplayGuard, if set, makes the guard for dead letters that are replayed to bolts downstream of this component.
	NewReplayGuard func() (ReplayGuard, error)
	// Numbering and EmitsOnce are those of option.Private.
	Numbering *option.Numbering
	EmitsOnce bool

	TickEvery      time.Duration
	MessageTimeout time.Duration
	// Zero means the default.
	MaxPending, MaxPendingBytes, MaxTries int

	// These fields are used only in a checkpointed topology.
	States           []*keyed.Spec
	TimeOf           any // a spout's func(T) time.Time, if it has watermarks
	Delay, IdleAfter time.Duration
	TimerReach       time.Duration // how far past a value's time a bolt sets its event timers
	locate           any           // a spout's func(*T, *ID) Position
	stableName       any           // a spout's func(*ID) string, or nil

	newExecutor func(*Task) executor
	rehearsed   bool // a test has taken over the topology
}

// IsSpout reports whether the component is a spout.
func (c *Component) IsSpout() bool { return len(c.Inputs) == 0 }

func (c *Component) maxTries() int { return cmp.Or(c.MaxTries, DefaultMaxTries) }

// Stream is one output of a component.
type Stream struct {
	Owner *Component
	Name  string
	Type  string // the name of the Go type
	Shape string // the layout on the wire
	Read  bool   // a bolt subscribes to it, or a test collects it

	index      int
	codec      any                 // *codec.Codec[T]
	newEmitter func(*Task) emitter // returns an emitter with no subscribers yet

	// These fields are set only for a stream of dead letters.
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
	// Chained lets a sender execute its batches on its own goroutine when the receiver is in the same worker and idle.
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
	Partway func() bool // reports that the spout is in the middle of a group of values; may be nil
	Close   func() error
	// CannotReplay says that the values that are left unacked at the end of the run are lost.
	CannotReplay bool
	// NextBatch and AckBatch, if they are set, are called in place of Next and Ack.
	NextBatch func(context.Context, []T, []ID) (int, error)
	AckBatch  func([]ID)
	// Replaces names the partition that the id's partition replaces, and Note returns the note on the id's position.
	// Either may return "", or be nil.
	Replaces, Note func(ID) string
	// CaughtUp and TaskPartitions say which partitions event time must wait for. They are called concurrently with Next,
	// and either may be nil.
	CaughtUp       func(partition string) bool
	TaskPartitions func() []string
	// GonePartitions returns, once each, the partitions that checkpoints can forget. It is called concurrently with
	// Next, and may be nil.
	GonePartitions func() []string
	// Resume is required in a checkpointed topology, except of a replay spout.
	Resume func(context.Context, map[string]int64) (map[string]int64, error)

	// Only the built-in replay spout sets these, for a checkpointed topology, where Ack waits for a commit. completed is
	// called when a tree is complete. prepare is called with the ids that a checkpoint is about to cover, and returns
	// false if the run is cut short.
	completed func(ID)
	prepare   func([]ID) bool
}

// BoltInstance is what a bolt's factory built, with its methods bound to the task. The optional ones may be nil.
type BoltInstance struct {
	Handlers                 []any // for each input, a func(T) error
	Tick, Idle, Flush, Close func() error
	Timers                   map[*keyed.Spec]func(time.Time) // from BindTimers
	// Abandon has optional callbacks that get the key and the time of a timer that has become a dead letter.
	Abandon map[*keyed.Spec]func(key any, at time.Time) error
}

// AddStream adds an output to c. If T cannot be encoded, it returns the error together with a stream that is good for
// wiring only.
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

// SetLocate sets the function that returns the position of a spout's value. A checkpointed topology needs it.
func SetLocate[T, ID any](c *Component, locate func(*T, *ID) Position) { c.locate = locate }

// SetStableName sets the function that returns a name for a value's partition that is the same in every run. It is
// needed when the name in the value's position is not.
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
