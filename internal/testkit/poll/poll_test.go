package poll

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// recorder keeps the message of a failure, instead of failing the real test.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestWaitsNoLongerThanTheLimit(t *testing.T) {
	for after, want := range map[time.Duration]string{
		50 * time.Second: "",
		70 * time.Second: `gave up after 1m0s waiting for "ready": the condition is still false`,
	} {
		synctest.Test(t, func(t *testing.T) {
			r, ready := &recorder{TB: t}, time.Now().Add(after)
			var waiting sync.WaitGroup
			waiting.Go(func() { Limit(time.Minute).Until(r, "ready", func() bool { return time.Now().After(ready) }) })
			waiting.Wait()
			if r.failure != want || want == "" && time.Now().Before(ready) {
				t.Errorf("a condition that holds after %v: got the failure %q, want %q", after, r.failure, want)
			}
		})
	}
}
