package topology

import (
	"errors"
	"reflect"
	"time"

	"github.com/topo/topo/internal/dataplane/keyed"
)

// timerFailure is what OnTimerFailure gave, with its types hidden.
type timerFailure struct {
	spec      *keyed.Spec
	bolt, out reflect.Type
	bind      func(bolt any, c *Context, out any) func(key any, at time.Time) error
}

// OnTimerFailure gives a bolt a method that is called once after one of its timers has become a dead letter, with the
// key and the time. The timer's own calls have been undone, so this is where to delete the state that it was to clear
// away, or to set the key's next timer. An error from it is reported, as one from Tick is.
func OnTimerFailure[B any, K comparable, Out any](t Timers[K], method func(B, *Context, K, time.Time, Out) error) Option {
	return Option{func(c *component) error {
		if c.isSpout || method == nil {
			return errors.New("OnTimerFailure is for bolts, and needs one of the bolt's methods")
		}
		c.timerFailures = append(c.timerFailures, timerFailure{
			spec: t.spec, bolt: reflect.TypeFor[B](), out: reflect.TypeFor[Out](),
			bind: func(bolt any, c *Context, out any) func(any, time.Time) error {
				return func(key any, at time.Time) error { return method(bolt.(B), c, key.(K), at, out.(Out)) }
			},
		})
		return nil
	}}
}
