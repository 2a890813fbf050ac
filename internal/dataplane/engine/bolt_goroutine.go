package engine

import (
	"fmt"

	"github.com/petermattis/goid"
)

// enter records the calling goroutine as the one on which the bolt's methods run.
func (b *Bolt) enter() { b.goroutine.Store(goid.Get()) }

// onOwnGoroutine reports whether the caller is within one of the bolt's methods.
func (b *Bolt) onOwnGoroutine() bool { return goid.Get() == b.goroutine.Load() }

// refuseGoroutine stops the worker, because a goroutine other than the bolt's has done the described action.
func (b *Bolt) refuseGoroutine(description string) {
	b.worker.abort(fmt.Errorf("%s %s from another goroutine, which only its own methods may do: "+
		"have the goroutine pass its result back over a channel, and take it from there in Execute, Tick and Flush", b, description))
}
