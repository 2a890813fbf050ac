package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
)

// LetterStream is the name of the stream of a topology's dead letters.
const LetterStream = "dead-letters"

// NewLetterStream returns a stream that carries a topology's dead letters, as values of type T.
//
// Every task sends on it, except for the bolts downstream of it. Their dead letters go to the local store, which keeps
// the graph free of cycles. A dead letter joins the trees of the value that failed, so the source is acked only when
// the dead letter has been processed.
func NewLetterStream[T any](wrap func(deadletter.Letter) T, unwrap func(T) deadletter.Letter) (*Stream, error) {
	s, err := AddStream[T](new(Component), LetterStream)
	s.unwrap = func(v any) deadletter.Letter { return unwrap(v.(T)) }
	s.emitLetter = func(e emitter, l deadletter.Letter) { e.(*emitterOf[T]).routeUndirected(wrap(l)) }
	return s, err
}

// newLetter makes the dead letter for a value of the given stream. If the value is already a dead letter, newLetter
// only extends its error, so that a replay takes it to where it first failed.
func (t *Task) newLetter(from *Stream, value any, origin uint64, cause error) deadletter.Letter {
	t.noteError(fmt.Errorf("dead letter: %w", cause))
	if from.unwrap != nil {
		return t.amend(from.unwrap(value), cause)
	}
	l := deadletter.Letter{
		Time: time.Now(), Late: errors.Is(cause, deadletter.ErrLate),
		Component: t.component.Name, Task: t.index, Type: from.Type, Error: errorText(cause),
	}
	if from.Owner != t.component {
		l.Input = from.path()
	}
	var err error
	if l.Value, err = stored.Marshal(value); err != nil {
		// The value is cyclic, or its own marshaller refuses it. A retry would not change that.
		l.Error += fmt.Sprintf(" (the value could not be stored: %s)", errorText(err))
	}
	l.ID = deadletter.IDOf(&l, origin)
	return l
}

// amend appends to a dead letter's error the reason why the dead letter could not be processed.
func (t *Task) amend(l deadletter.Letter, cause error) deadletter.Letter {
	l.Error = errorText(fmt.Errorf("%s; then in %s: %w", printable.Clip(l.Error, maxErrorText/2), t, cause))
	return l
}

// routeLetter emits a dead letter to the bolts that subscribe to dead letters, anchored by the task's lineage.
func (t *Task) routeLetter(l deadletter.Letter) error {
	return Protect(func() error {
		t.worker.layout.letters.emitLetter(t.letterOut, l)
		return nil
	})
}
