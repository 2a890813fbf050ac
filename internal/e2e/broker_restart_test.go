//go:build services

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/topo/topo/internal/testserver"
)

// A static member whose session ends while the broker is away joins again under a new member id. If its earlier request
// is served late, it is fenced by itself, which must not be taken for a second run of the topology. That needs the
// session to end at about the broker's return, so many lone members run, with sessions that are spread around it.
func TestABrokersRestartEndsNoRun(t *testing.T) {
	if !testserver.Long() {
		t.Skip("it restarts a broker four times: set TOPO_TEST_LONG=1")
	}
	const members, shortestSession = 24, 6 * time.Second
	broker := testserver.StartKafka(t)
	bus := newTopicOn(t, broker, nil)
	restart := func() time.Duration {
		began := time.Now()
		broker.Kill()
		time.Sleep(shortestSession)
		broker.Start()
		return time.Since(began)
	}
	away := restart()

	runs := map[string]*standalone{}
	for i := range members {
		session := shortestSession + (away*3/2-shortestSession)*time.Duration(i)/members
		cfg := bus.source(map[string]string{"session.timeout.ms": fmt.Sprint(session.Milliseconds())})
		cfg.Group = fmt.Sprint("session-", session.Milliseconds())
		runs[cfg.Group] = startReading(t, cfg, 1)
	}
	var sent []string
	flow := func() {
		sent = append(sent, bus.sendNumbers(time.Time{}, len(sent), len(sent)+100)...)
		ends := bus.kafka.Ends()
		for group, run := range runs {
			eventually(t, func() error {
				run.wantRunning()
				if offsets, err := bus.kafka.CommittedBy(group); !slices.Equal(offsets, ends) {
					return fmt.Errorf("group %s is at %v of %v: %w", group, offsets, ends, err)
				}
				return nil
			})
		}
	}
	flow()
	for range 3 {
		t.Logf("the broker was away for %v; the sessions are from %v to %v", restart(), shortestSession, away*3/2)
		flow()
	}
	for _, run := range runs {
		run.drain()
		wantValues(t, slices.Compact(run.values()), sent) // a member that loses its session may repeat records
	}
}
