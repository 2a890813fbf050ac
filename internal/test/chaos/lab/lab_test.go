//go:build services && linux

package lab_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/topo/topo/internal/test/chaos/lab"
	"github.com/topo/topo/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	if err := lab.Confine(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns both ends of a new connection from a machine to a listener.
func connect(t *testing.T, from *lab.Machine, to net.Listener) (client, server net.Conn) {
	t.Helper()
	client, err := from.Dial(t.Context(), "tcp", to.Addr().String())
	check(t, err)
	server, err = to.Accept()
	check(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func receive(conn net.Conn, within time.Duration) error {
	_ = conn.SetReadDeadline(time.Now().Add(within))
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

// wantHeldUntil sends a byte each way. Neither may arrive, nor any error, until release has been called.
func wantHeldUntil(t *testing.T, release func(), ends ...net.Conn) {
	t.Helper()
	for _, conn := range ends {
		_, err := conn.Write([]byte{1})
		check(t, err)
	}
	for _, conn := range ends {
		if err := receive(conn, 200*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v, want silence", err)
		}
	}
	release()
	for _, conn := range ends {
		check(t, receive(conn, testserver.Patience))
	}
}

func TestACutIsSilentBothWaysAndSparesOthers(t *testing.T) {
	network := lab.New(t)
	a, b, c := network.Add("a"), network.Add("b"), network.Add("c")
	l, err := b.Listen(b.IP + ":80")
	check(t, err)
	defer l.Close()
	client, server := connect(t, a, l)

	heal := network.Cut(a, b)
	network.Isolate(a)() // healing another cut leaves this one
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := a.Dial(ctx, "tcp", l.Addr().String()); !os.IsTimeout(err) {
		t.Errorf("a call across the cut gave %v, want a time-out", err)
	}
	connect(t, c, l)
	wantHeldUntil(t, heal, client, server)
}

func TestARelayReachesTheHostUnlessStalled(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	m := lab.New(t).Add("m")
	relay := m.Relay(l.Addr().String())
	client, server := connect(t, m, l)
	wantHeldUntil(t, relay.Stall(), client, server)
}

func TestKillEndsOrphansAndSparesOtherMachines(t *testing.T) {
	network := lab.New(t)
	a, b := network.Add("a"), network.Add("b")
	for _, m := range []*lab.Machine{a, b} {
		parent := exec.Command("sh", "-c", "sleep 600 &")
		check(t, m.Start(parent))
		check(t, parent.Wait())
	}
	a.Kill()
	if len(a.Processes()) != 0 || len(b.Processes()) != 1 {
		t.Errorf("a has processes %v and b has %v, want none and one", a.Processes(), b.Processes())
	}
}
