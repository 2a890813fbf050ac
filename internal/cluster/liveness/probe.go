package liveness

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

const (
	// ProbeTime is how long a machine has to accept a connection.
	ProbeTime = time.Second
	// redialEvery is the time between a probe's attempts. The attempts overlap, because the kernel resends a lost SYN
	// only after a second.
	redialEvery = 200 * time.Millisecond
)

// DialFunc opens a connection, as [net.Dialer.DialContext] does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Unreachable reports whether, for all of [ProbeTime], either every address refused connections or every address was
// silent. Refusal means that the processes are gone, and silence that the machine is. A mixture means that the machine
// runs and a firewall hides some ports, so the processes behind those ports may be alive.
func Unreachable(ctx context.Context, dial DialFunc, addresses ...string) bool {
	probing, stop := context.WithTimeout(ctx, ProbeTime)
	defer stop()
	var (
		attempts  sync.WaitGroup
		mu        sync.Mutex
		refused   = map[string]bool{}
		mayBeLive bool
	)
	attempt := func(address string) {
		conn, err := dial(probing, "tcp", address)
		if err == nil {
			_ = conn.Close() // nothing was written
		}
		mu.Lock()
		defer mu.Unlock()
		if errors.Is(err, syscall.ECONNREFUSED) {
			refused[address] = true
		} else if !isSilence(err) {
			mayBeLive = true
			stop()
		}
	}
	for more := true; more; more = wait.Sleep(probing, redialEvery) {
		for _, address := range addresses {
			attempts.Go(func() { attempt(address) })
		}
	}
	attempts.Wait()
	return ctx.Err() == nil && !mayBeLive && (len(refused) == 0 || len(refused) == len(addresses))
}

// isSilence reports whether a dial failed because nothing answered. A failed name lookup or a lack of file descriptors
// says nothing about the other machine.
func isSilence(err error) bool {
	if _, lookup := errors.AsType[*net.DNSError](err); lookup {
		return false
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return true
	}
	return errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH) || errors.Is(err, syscall.EHOSTDOWN)
}
