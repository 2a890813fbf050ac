package topotest

import (
	"fmt"
	"regexp"
	"runtime"
	"sync/atomic"
	"time"
)

// A socketWatchdog explains a test that hangs because a component waits for a socket. A timer inside the synctest
// bubble could not do that, because the bubble's clock stands still during such a wait. So the watchdog's timer is set
// when the package is loaded, outside any bubble.
type socketWatchdog struct {
	every time.Duration
	alarm func(explanation string)

	testers atomic.Int64 // the Testers in use; with none, a scan does nothing
	sighted map[string]int
}

// sightings is how many scans in a row must find the same goroutine waiting.
const sightings = 4

// A hung test cannot be failed by itself, so the alarm ends the process, as go test's time-out would much later.
var sockets = newSocketWatchdog(5*time.Second, func(explanation string) { panic(explanation) })

func newSocketWatchdog(every time.Duration, alarm func(string)) *socketWatchdog {
	s := &socketWatchdog{every: every, alarm: alarm}
	time.AfterFunc(every, s.scan)
	return s
}

// awaitsSocket matches, in a dump of all goroutines, the stack of one that waits for I/O inside a bubble.
var awaitsSocket = regexp.MustCompile(`(?m)^goroutine (\d+) \[IO wait.*synctest bubble.*(?:\n.+)+`)

func (s *socketWatchdog) scan() {
	before := s.sighted
	s.sighted = map[string]int{}
	if s.testers.Load() > 0 {
		dump := make([]byte, 8<<20)
		for _, match := range awaitsSocket.FindAllSubmatch(dump[:runtime.Stack(dump, true)], -1) {
			id := string(match[1])
			if s.sighted[id] = before[id] + 1; s.sighted[id] == sightings {
				s.alarm(fmt.Sprintf("topotest: the work cannot settle, since this goroutine waits for a socket: "+
					"put a Feed or a Sink in the place of the component that it belongs to\n\n%s\n", match[0]))
				return
			}
		}
	}
	time.AfterFunc(s.every, s.scan)
}
