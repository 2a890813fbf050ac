package topotest

import (
	"fmt"
	"regexp"
	"runtime"
	"sync/atomic"
	"time"
)

// A sentry explains a test that hangs because a component waits for a socket. Nothing in a bubble can: its clock stands
// still for as long as that wait lasts. So the sentry's timer is set when the package is loaded, outside any bubble.
type sentry struct {
	every time.Duration
	alarm func(explanation string)

	testers atomic.Int64 // that are in use; with none it looks at nothing
	sighted map[string]int
}

// sightings is how many looks in a row must find a goroutine waiting.
const sightings = 4

// A hung test cannot be failed alone, so this ends the process, as go test's own timeout would much later.
var sockets = newSentry(5*time.Second, func(explanation string) { panic(explanation) })

func newSentry(every time.Duration, alarm func(string)) *sentry {
	s := &sentry{every: every, alarm: alarm}
	time.AfterFunc(every, s.look)
	return s
}

// awaitsSocket matches the paragraph of such a goroutine in a dump of all.
var awaitsSocket = regexp.MustCompile(`(?m)^goroutine (\d+) \[IO wait.*synctest bubble.*(?:\n.+)+`)

func (s *sentry) look() {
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
	time.AfterFunc(s.every, s.look)
}
