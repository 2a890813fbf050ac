//go:build services

package testserver

import (
	"context"
	"testing"
	"time"
)

// Kafka and HBase are killed and started again by their connectors' tests. etcd is the quickest to try the rest on.
func TestServerLifeCycle(t *testing.T) {
	s := StartEtcd(t)
	answers := func(within time.Duration) bool {
		ctx, cancel := context.WithTimeout(t.Context(), within)
		defer cancel()
		return etcdKind.probe(ctx, s.instance) == nil
	}
	for _, step := range []struct {
		name     string
		down, up func()
	}{{"Pause", s.Pause, s.Resume}, {"Kill", s.Kill, s.Start}, {"Stop", s.Stop, s.Start}} {
		step.down()
		// A signal takes a moment to reach every thread.
		for deadline := time.Now().Add(time.Minute); answers(300 * time.Millisecond); {
			if time.Now().After(deadline) {
				t.Fatalf("the server answers after %s", step.name)
			}
		}
		step.up()
		if !answers(time.Minute) {
			t.Fatalf("the server did not come back from %s", step.name)
		}
	}
}
