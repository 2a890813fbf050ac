//go:build services

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
)

// A static member forgets its member id when its session ends while the broker is away. The broker comes back with that
// id on its list, and may fence the member as its own rival, which must not be taken for a second run of the topology.
// The session must end at about the broker's return, so many lone members run, with sessions spread around that time.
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
				offsets, err := bus.kafka.CommittedBy(group)
				if err == nil && !slices.Equal(offsets, ends) {
					return fmt.Errorf("group %s is at %v of %v", group, offsets, ends)
				}
				return err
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
