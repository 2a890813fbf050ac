package testserver

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Private servers listen below the ephemeral range (32768 and up on Linux, 49152 on macOS), where the kernel never
// hands a port to an outgoing connection or to a listener on port 0.
const (
	firstPrivatePort = 21000
	privatePorts     = 2000
)

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// FreeAddr returns a loopback address on which nothing listens. No other caller, in any of the user's processes, gets
// it until the test ends, so a server can be stopped and started on it again.
func FreeAddr(t testing.TB) string {
	t.Helper()
	return loopback(reservePort(t))
}

func reservePorts(t testing.TB, n int) []int {
	t.Helper()
	ports := make([]int, n)
	for i := range ports {
		ports[i] = reservePort(t)
	}
	return ports
}

func reservePort(t testing.TB) int {
	t.Helper()
	dir, err := cacheDir("ports")
	check(t, err)
	for _, n := range rand.Perm(privatePorts) {
		port := firstPrivatePort + n
		claim := flock.New(filepath.Join(dir, strconv.Itoa(port)))
		ours, err := claim.TryLock()
		check(t, err)
		if ours && checkFree(port) == nil {
			t.Cleanup(func() { _ = claim.Unlock() })
			return port
		}
		_ = claim.Unlock()
	}
	t.Fatalf("no free port from %d to %d", firstPrivatePort, firstPrivatePort+privatePorts-1)
	return 0
}

func checkFree(ports ...int) error {
	for _, port := range ports {
		l, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return fmt.Errorf("port %d is taken by another program; stop that one first (`lsof -i :%d` names it): %w",
				port, port, err)
		}
		_ = l.Close()
	}
	return nil
}

// awaitFree waits for a killed server to release its ports.
func awaitFree(ctx context.Context, ports ...int) error {
	for {
		if err := checkFree(ports...); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(probePause)
	}
}
