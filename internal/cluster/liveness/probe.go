package liveness

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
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

const (
	// maxWorkersProbed bounds the connections of one probe. A single worker that answers proves the host alive.
	maxWorkersProbed = 8
	// maxProbers is how many other hosts probe a suspect.
	maxProbers = 4
)

// Addresses returns the addresses to probe on a live host: its supervisor's, and some of its workers', because workers
// keep running while a supervisor restarts.
func Addresses(snap *etcdstate.Snapshot, host string) []string {
	addresses := []string{snap.Hosts[host].GetAddress()}
	for name, a := range snap.Assignments {
		for i, id := range a.GetHosts() {
			if id != host {
				continue
			}
			notice := snap.NoticeIn(name, a, i)
			if notice.GetAddress() != "" && notice.GetEnd() == nil && !slices.Contains(addresses, notice.GetAddress()) {
				addresses = append(addresses, notice.GetAddress())
			}
			if len(addresses) > maxWorkersProbed {
				return addresses
			}
		}
	}
	return addresses
}

// Probers returns the live hosts that should probe a suspect. Hosts whose workers exchange tuples with the suspect come
// first: if they reach it, its topologies still work, even if nimbus cannot reach it.
func Probers(snap *etcdstate.Snapshot, suspect string) (probers []string) {
	var peers []string
	for _, a := range snap.Assignments {
		if slices.Contains(a.GetHosts(), suspect) {
			peers = append(peers, a.GetHosts()...)
		}
	}
	for _, id := range slices.AppendSeq(peers, maps.Keys(snap.Hosts)) {
		if id != suspect && snap.Hosts[id] != nil && len(probers) < maxProbers && !slices.Contains(probers, id) {
			probers = append(probers, id)
		}
	}
	return probers
}

// Confirmed reports whether the probers confirm that a host is dead. No prober may have reached it, and at least half
// must have answered. With fewer answers, it is more likely that nimbus and etcd are the ones cut off.
func Confirmed(asked, unreachable, reachable int) bool {
	return asked > 0 && reachable == 0 && 2*unreachable >= asked
}
