package topology

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
)

// DeadLetter is a value that could not be processed, and why.
type DeadLetter struct {
	// ID stays the same when the failure is repeated, provided that the spout's ids implement [Positioner].
	ID   string
	Time time.Time
	// Component and Task are the bolt that refused the value, or the spout whose root used up its tries.
	Component string
	Task      int
	// Input is the "component/stream" by which the value reached that bolt. It is empty for a spout.
	Input string
	// Type is the name of the value's Go type.
	Type  string
	Error string
	// Value is in Topo's stored encoding. Decode reads it.
	Value []byte
}

func publicLetter(l deadletter.Letter) DeadLetter {
	return DeadLetter{l.ID, l.Time, l.Component, l.Task, l.Input, l.Type, l.Error, l.Value}
}

func (l DeadLetter) internal() deadletter.Letter {
	return deadletter.Letter{
		ID: l.ID, Time: l.Time, Component: l.Component, Task: l.Task, Input: l.Input, Type: l.Type, Error: l.Error, Value: l.Value,
	}
}

// Decode stores the value in the variable that into points to. Fields are matched by name, so the type may have changed
// since the dead letter was written.
func (l DeadLetter) Decode(into any) error { return stored.Unmarshal(l.Value, into) }

// MarshalJSON returns an object with the members id, time, component, task, input, type, error, value and stored. The
// member value is the value as readable JSON, and stored is its stored encoding in base64.
func (l DeadLetter) MarshalJSON() ([]byte, error) { return l.internal().MarshalJSON() }

// UnmarshalJSON reverses MarshalJSON. It takes the value from the member "stored".
func (l *DeadLetter) UnmarshalJSON(data []byte) error {
	var read deadletter.Letter
	if err := read.UnmarshalJSON(data); err != nil {
		return err
	}
	*l = publicLetter(read)
	return nil
}

// DeadLetters returns the stream of t's dead letters. If a bolt reads the stream, dead letters go to that bolt instead
// of the local store, and a value is acked only once its dead letter has been processed. Use it to keep dead letters
// where they outlive a host.
//
// A dead letter still goes to the local store if that bolt refuses it with a [Permanent] error or fails on every try.
// So do the dead letters of the bolts downstream of that bolt.
func DeadLetters(t *Topology) Stream[DeadLetter] {
	if t.letters == nil {
		var err error
		t.letters, err = engine.NewLetterStream(publicLetter, DeadLetter.internal)
		t.errs = append(t.errs, err)
	}
	return Stream[DeadLetter]{opaque.Wrap(t.letters)}
}

// AddReplay adds a spout of dead letters, such as one that reads back what a bolt on [DeadLetters] has written. Each
// value goes to the place where it failed: to the one bolt that refused it, or to all bolts that read the spout whose
// tries it used up. A dead letter is acked when its value has been processed or dead-lettered again. A dead letter that
// matches no place in t goes to the local store.
//
// The local store needs no such spout: a running topology replays what `topo dead-letters replay` queues there.
func AddReplay[ID any, S Spout[DeadLetter, ID]](
	t *Topology, name string, factory func(context.Context, Task) (S, error), opts ...Option,
) {
	type instance = engine.SpoutInstance[deadletter.Letter, ID]
	c := t.add(name, true, opts)
	build := bindSpout(c, factory)
	if c.TimeOf != nil {
		c.refuse(errors.New("dead letters have no event time: leave Watermarks out"))
	}
	c.refuse(engine.SetReplay(c.Component, func(ctx context.Context, task *engine.Task) (instance, error) {
		s, err := build(ctx, task)
		return instance{Ack: s.Ack, Close: s.Close, Next: func(ctx context.Context) (deadletter.Letter, ID, error) {
			l, id, err := s.Next(ctx)
			return l.internal(), id, err
		}}, err
	}))
}

// ReadDeadLetters yields the dead letters in a topology's folder, oldest first and each id once. The topology may be
// running. The folder of a standalone topology is its name within [DataDir]. Damage is yielded as an error, and reading
// continues after it.
func ReadDeadLetters(dir string) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for l, err := range deadletter.Letters(deadletter.Dir(dir)) {
			if !yield(publicLetter(l), err) {
				return
			}
		}
	}
}
