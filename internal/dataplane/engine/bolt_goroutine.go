package engine

import (
	"fmt"

	"github.com/petermattis/goid"
)

// enter makes the calling goroutine the one on which the bolt's methods run.
func (b *Bolt) enter() { b.goroutine.Store(goid.Get()) }

// onOwnGoroutine reports whether the caller is within one of the bolt's methods.
func (b *Bolt) onOwnGoroutine() bool { return goid.Get() == b.goroutine.Load() }

// refuseGoroutine stops the worker, because another goroutine than the bolt's has done what is described.
func (b *Bolt) refuseGoroutine(description string) {
	b.worker.abort(fmt.Errorf("%s %s from another goroutine, which only its own methods may do: "+
		"have the goroutine pass its result back over a channel, and take it from there in Execute, Tick and Flush", b, description))
}
