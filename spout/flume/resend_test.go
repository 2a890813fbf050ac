package flume

import (
	"context"
	"io"
	"net"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/internal/intake"
	"github.com/topo/topo/spout/internal/intaketest"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

func TestOnlyAnUnconfirmedBatchKeepsItsArrival(t *testing.T) {
	eitherWay(t, func(t *testing.T, deflate bool) {
		cfg := listen.Config{Addr: testserver.FreeAddr(t), StallAfter: time.Hour}
		var u *unconfirmed
		s := intaketest.Start(t, func(ctx context.Context, task topology.Task) (topology.Spout[Message, Receipt], error) {
			built, err := Spout(cfg)(ctx, task)
			if err == nil {
				u = &built.(*spout).unconfirmed
			}
			return built, err
		}, time.Hour)
		dial := func() *agent {
			conn, err := net.Dial("tcp", cfg.Addr)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { conn.Close() })
			return &agent{conn: conn, deflate: deflate, pieceSize: javaPiece}
		}
		line := avroEvent{Body: []byte("ok")}

		// The agent times out. It closes only its own half, so that the test can see that no answer comes.
		a := dial()
		s.Stall()
		if err := a.write(frameOf(1, append(handshake(), batchOf(line, line)...), javaPiece)); err != nil {
			t.Fatal(err)
		}
		s.AwaitSeen(2)
		if err := a.conn.(*net.TCPConn).CloseWrite(); err != nil {
			t.Fatal(err)
		}
		poll.Until(t, "the spout notices", func() bool {
			u.mu.Lock()
			defer u.mu.Unlock()
			return len(u.batches) > 0
		})
		s.Resume()
		if answer, _ := io.ReadAll(a.conn); len(answer) > 0 {
			t.Fatalf("the abandoned batch has the answer %q", answer)
		}

		for range 2 { // the resend, which has grown, and then new lines that look the same
			if got, err := dial().call(batchOf(line, line, line)); got != "OK" {
				t.Fatal(got, err)
			}
		}
		seen, times := s.Seen(), map[time.Time]bool{}
		for _, m := range seen {
			times[m.Arrived] = true
		}
		if len(times) != 6 || !seen[2].Arrived.Equal(seen[0].Arrived) || !seen[3].Arrived.Equal(seen[1].Arrived) {
			t.Errorf("the events are %v", seen)
		}
	})
}

func TestUnconfirmedBatchesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := unconfirmed{batches: map[uint64]unconfirmedBatch{}}
		refuse := func(event string) time.Time {
			a := u.begin([]byte(event))
			_ = a.end(intake.ErrStalled)
			return a.arrived
		}
		first := refuse("a")
		for range 3 {
			time.Sleep(resendWindow / 2)
			if again := refuse("a"); !again.Equal(first) {
				t.Errorf("a retry arrived at %v, and the first attempt at %v", again, first)
			}
		}
		time.Sleep(resendWindow)
		if refuse("a").Equal(first) {
			t.Error("a batch is remembered for too long")
		}
		for i := range maxUnconfirmed + 1 {
			refuse(strconv.Itoa(i))
		}
		if len(u.batches) > maxUnconfirmed {
			t.Errorf("%d batches are remembered", len(u.batches))
		}
		time.Sleep(2 * resendWindow)
		refuse("b")
		if len(u.batches) != 1 {
			t.Errorf("%d batches are remembered after the others have expired", len(u.batches))
		}
	})
}
