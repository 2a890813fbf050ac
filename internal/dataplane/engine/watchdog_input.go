package engine

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/stored"
)

// maxShownInput is how many characters of its input the report of a stuck call shows.
const maxShownInput = 200

// inputSource lets the watchdog name the input of a call that does not return. The bolt takes the meter's lock to
// change Bolt.exposed, and the watchdog holds that lock while it copies the input. Emitted values are immutable, so the
// copy stays valid.
type inputSource interface {
	// inputAt returns a description of the input, and its value.
	inputAt(cursor int) (string, any)
}

func (b *Bolt) exposeInput(source inputSource) {
	b.mu.Lock()
	b.exposed = source
	b.mu.Unlock()
}

func (in *batch[T]) inputAt(cursor int) (string, any) {
	return "the input", in.tuples[min(cursor, len(in.tuples)-1)].value
}

type firing[K comparable] struct {
	description string
	key         K
}

func (f *firing[K]) inputAt(int) (string, any) { return f.description, f.key }

// exposeTimers wraps a bolt's timer method, so that the watchdog can name the key of a stuck timer.
func exposeTimers[K comparable](b *Bolt, spec *keyed.Spec, fire func(K, time.Time) error) func(K, time.Time) error {
	f := &firing[K]{description: fmt.Sprintf("the timer %q of the key", spec.Name)}
	return func(key K, at time.Time) error {
		f.key = key
		b.exposeInput(f)
		defer b.exposeInput(nil)
		return fire(key, at)
	}
}

// peekCursor reads the cursor from another goroutine, so that the hot loop needs no atomic store for each tuple. The
// cursor of a stuck call was written long ago. If the call ends just now, a neighbour of its input may be named.
//
//go:norace
//go:noinline
func (b *Bolt) peekCursor() int { return b.cursor }

// describeCall names the call that the task is in. It runs on the watchdog's goroutine.
func (t *Task) describeCall() string {
	var description string
	var value any
	if b, ok := t.executor.(*Bolt); ok && !t.component.KeepsLetters { // such a component's values may hold secrets
		b.mu.Lock()
		if b.exposed != nil {
			description, value = b.exposed.inputAt(b.peekCursor())
		}
		b.mu.Unlock()
	}
	if description != "" {
		if text, err := inputText(value); err == nil {
			return fmt.Sprintf("the call for %s %s", description, text)
		}
	}
	return "one call of its factory or of a method"
}

// inputText returns the start of a value's JSON, which is safe for a terminal.
func inputText(value any) (string, error) {
	data, err := stored.Marshal(value)
	if err != nil {
		return "", err
	}
	whole, err := stored.JSON(data)
	text := fmt.Sprintf("%.*s", maxShownInput, whole)
	if len(text) < len(whole) {
		text += "…"
	}
	return text, err
}
