package topotest

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestAWaitForASocketIsExplained(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	said := make(chan string, 1)
	newSocketWatchdog(10*time.Millisecond, func(explanation string) {
		said <- explanation
		listener.Close()
	}).testers.Add(1)

	synctest.Test(t, func(t *testing.T) {
		topo := topology.New("listening")
		in := topology.AddSpout(topo, "in", spout.Func(func(context.Context) (int, error) {
			_, _ = listener.Accept() // until the alarm
			return 0, io.EOF
		}))
		topology.AddBolt(topo, "out", in.Shuffle(), bolt.Sink(func(*topology.Context, int) error { return nil }))
		New(t, topo).Settle()
		if sockets.testers.Load() == 0 {
			t.Error("the package's own watchdog does not know of the tester")
		}
	})
	if text := <-said; !strings.Contains(text, "put a Feed or a Sink") || !strings.Contains(text, "watchdog_test.go:") {
		t.Errorf("got %s", text)
	}
}
