package nimbus_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/nimbus"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestSurveys(t *testing.T) {
	t.Parallel()
	const hosts, topologies = 6, 12
	ctx, store := t.Context(), startEtcd(t, 0)
	f := startFleet(t, store.addr, hosts)
	for _, r := range f.reports {
		if r.GetComponent() == "store" { // which shows only in the figures, so a verdict without them would be wrong
			r.DeadLettered, r.SinceSuccessSeconds, r.Streak = 1000, 600, &topov1.Streak{DeadLettered: 1000, Seconds: 600}
		}
	}
	d := startNimbus(t, nimbus.Config{Etcd: []string{store.addr}, FailoverAfter: time.Hour})
	f.submit(d, topologies)
	verdict := must(d.Status(ctx, "pipeline-0000")).GetHealth()
	// others returns how many of the listed topologies have another verdict, and their problems.
	others := func() (n int, problems string) {
		for _, st := range must(d.List(ctx)) {
			if !proto.Equal(st.GetHealth(), verdict) {
				n, problems = n+1, problems+fmt.Sprintln(st.GetHealth(), st.GetProblems())
			}
		}
		return n, problems
	}
	first := f.hosts[0]
	tenants := len(*first.replies.Load()) - 1

	t.Run("a list has the verdict of a status, and is small", func(t *testing.T) {
		if n, problems := others(); n > 0 || verdict.GetState() != topov1.HealthState_HEALTH_STATE_UNHEALTHY || verdict.GetWorkersRunning() != 3 {
			t.Errorf("a status has the verdict %v, and a list: %s", verdict, problems)
		}
		// A client with gRPC's default limit can list 2,000 of them.
		if size := proto.Size(must(d.api.List(ctx, &topov1.ListRequest{}))) / topologies; size > 2<<10 {
			t.Errorf("a topology takes %d bytes in a list", size)
		}
	})

	t.Run("each host is asked once, on one connection, and etcd for no value", func(t *testing.T) {
		for _, c := range []struct {
			name         string
			do           func()
			calls, reads int64
		}{
			{"a list", func() { must(d.api.List(ctx, &topov1.ListRequest{})) }, hosts, 1},
			{"a list of names", func() { must(d.api.List(ctx, &topov1.ListRequest{NamesOnly: true})) }, 0, 1},
			{"a status", func() { must(d.api.Status(ctx, &topov1.StatusRequest{Name: "pipeline-0007"})) }, 3, 1},
			{"a scrape", func() { d.scrape(t, io.Discard) }, hosts, 0},
			{"a count of dead letters", func() { must(d.letters.Count(ctx, &topov1.LetterQuery{Topology: "pipeline-0007"})) }, 0, 1},
		} {
			store.reads.Store(0)
			store.values.Store(0)
			for _, h := range f.hosts {
				h.calls.Store(0)
			}
			c.do()
			var calls, connections int64
			for _, h := range f.hosts {
				calls, connections = calls+h.calls.Load(), connections+h.accepted.Load()
			}
			if calls != c.calls || connections != hosts || store.reads.Load() != c.reads || store.values.Load() != 0 {
				t.Errorf("%s made %d calls and %d reads of %d values, and there have been %d connections",
					c.name, calls, store.reads.Load(), store.values.Load(), connections)
			}
		}
	})

	t.Run("an older supervisor changes no verdict", func(t *testing.T) {
		first.old.Store(true)
		defer first.old.Store(false)
		if n, problems := others(); n > 0 {
			t.Error(problems)
		}
	})

	t.Run("a restarted supervisor is reached at once", func(t *testing.T) {
		first.stopServing()
		for range 3 {
			if n, problems := others(); n != tenants || !strings.Contains(problems, "supervisor host-000 does not answer") {
				t.Errorf("%d topologies are affected, want %d: %s", n, tenants, problems)
			}
		}
		poll.Until(t, "the list of hosts to show it", func() bool { return slices.Equal(d.unreachable(t), []string{first.id}) })
		first.serve(f.tb)
		if n, problems := others(); n > 0 {
			t.Error(problems)
		}
	})

	t.Run("a hung supervisor is waited for once", func(t *testing.T) {
		first.hang.Lock()
		first.calls.Store(0)
		for range 3 {
			if n, problems := others(); n != tenants || first.calls.Load() != 1 || !strings.Contains(problems, "unanswered") {
				t.Errorf("after %d calls to it, %d topologies are affected, want %d: %s", first.calls.Load(), n, tenants, problems)
			}
		}
		first.hang.Unlock()
		poll.Until(t, "its answer", func() bool {
			n, _ := others()
			return n == 0
		})
	})

	t.Run("a list that waits for a host tells of its loss", func(t *testing.T) {
		first.hang.Lock()
		defer first.hang.Unlock()
		first.calls.Store(0)
		listed := make(chan string)
		go func() {
			_, problems := others()
			listed <- problems
		}()
		poll.Until(t, "the call", func() bool { return first.calls.Load() > 0 })
		first.leave()
		if problems := <-listed; !strings.Contains(problems, "host-000 is lost") || strings.Contains(problems, "unanswered") {
			t.Error(problems)
		}
	})

	t.Run("the connection to a host that has gone is closed", func(t *testing.T) {
		poll.Until(t, "the close", func() bool { return first.closed.Load() == first.accepted.Load() })
		if slices.ContainsFunc(f.hosts[1:], func(h *simulatedHost) bool { return h.closed.Load() > 0 }) {
			t.Error("another was closed too")
		}
	})
}
