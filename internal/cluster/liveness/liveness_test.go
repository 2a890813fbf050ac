package liveness

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const never = 24 * time.Hour

// spell is a stretch of time since the start of a test.
type spell struct{ from, to time.Duration }

func (s spell) has(at time.Duration) bool { return s.from <= at && at < s.to }

func answer(err error) DialFunc {
	return func(context.Context, string, string) (net.Conn, error) {
		if err != nil {
			return nil, &net.OpError{Op: "dial", Err: err}
		}
		conn, _ := net.Pipe()
		return conn, nil
	}
}

func silence(ctx context.Context, _, _ string) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// holder renews its lease twice a second and accepts connections, but for its spells.
type holder struct{ noRenewals, noConnections, noEtcd spell }

// foundDeadAt returns when the detector gives the holder up, or never.
func (h holder) foundDeadAt(t *testing.T, suspectAfter, caution time.Duration) (at time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		const renewEvery = 500 * time.Millisecond
		began := time.Now()
		dial := func(ctx context.Context, network, address string) (net.Conn, error) {
			if h.noConnections.has(time.Since(began)) {
				return silence(ctx, network, address)
			}
			return answer(nil)(ctx, network, address)
		}
		d := Detector{
			SuspectAfter: suspectAfter, CautiousUntil: began.Add(caution),
			Unreachable: func(ctx context.Context) bool { return Unreachable(ctx, dial, "supervisor") },
			Unrenewed: func(context.Context) (time.Duration, error) {
				now := time.Since(began)
				if h.noEtcd.has(now) {
					return 0, errors.New("etcd is away")
				}
				renewed := now.Truncate(renewEvery)
				for renewed > 0 && h.noRenewals.has(renewed) {
					renewed -= renewEvery
				}
				return (now - renewed).Truncate(time.Second), nil
			},
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		at = never
		if d.Wait(ctx) {
			at = time.Since(began)
		}
	})
	return at
}

// Each case is tried at every point of the beat of renewals and polls.
func atEveryPhase(try func(at time.Duration)) {
	for at := 20 * time.Second; at < 21*time.Second; at += 35 * time.Millisecond {
		try(at)
	}
}

func TestADeadHolderIsFoundBeforeItsLeaseEnds(t *testing.T) {
	for after, want := range map[time.Duration]spell{
		HostSuspectAfter:   {2500 * time.Millisecond, 3200 * time.Millisecond},
		LeaderSuspectAfter: {1500 * time.Millisecond, 2200 * time.Millisecond},
	} {
		atEveryPhase(func(at time.Duration) {
			dead := spell{at, never}
			if took := (holder{noRenewals: dead, noConnections: dead}).foundDeadAt(t, after, time.Minute) - at; !want.has(took) {
				t.Errorf("suspected after %v, a holder that died at %v was found %v later, want %v", after, at, took, want)
			}
		})
	}
}

func TestALivingHostIsNeverFoundDead(t *testing.T) {
	atEveryPhase(func(at time.Duration) {
		long, blip := spell{at, at + time.Minute}, spell{at, at + 2200*time.Millisecond}
		for name, h := range map[string]holder{
			"frozen, or cut from etcd alone":       {noRenewals: long},
			"cut from nimbus alone":                {noConnections: long},
			"cut from all for two seconds":         {noRenewals: spell{at, at + 4*time.Second}, noConnections: blip},
			"late with a renewal, and firewalled":  {noRenewals: spell{at, at + 1900*time.Millisecond}, noConnections: long},
			"cut from a nimbus that has lost etcd": {noRenewals: long, noConnections: long, noEtcd: long},
		} {
			if found := h.foundDeadAt(t, HostSuspectAfter, 0); found != never {
				t.Errorf("a host that was %s from %v was found dead at %v", name, at, found)
			}
		}
	})
}

func TestAHostThatMayStillBeBootingIsWaitedFor(t *testing.T) {
	booting := spell{1100 * time.Millisecond, never} // etcd has extended its lease by a second
	h := holder{noRenewals: booting, noConnections: spell{0, never}}
	if found := h.foundDeadAt(t, HostSuspectAfter, 15*time.Second); found < 15*time.Second || found == never {
		t.Errorf("it was found dead at %v, want soon after the 15 s of caution", found)
	}
}

func TestOnlyRefusalOrSilenceEverywhereIsUnreachable(t *testing.T) {
	refusal := answer(os.NewSyscallError("connect", syscall.ECONNREFUSED))
	slow := func(ctx context.Context, network, address string) (net.Conn, error) {
		select {
		case <-time.After(900 * time.Millisecond):
			return answer(nil)(ctx, network, address)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for name, tc := range map[string]struct {
		supervisor, worker DialFunc
		want               bool
	}{
		"the machine is silent":           {silence, silence, true},
		"a router says that it is down":   {answer(syscall.EHOSTUNREACH), silence, true},
		"every process is gone":           {refusal, refusal, true},
		"the supervisor alone is gone":    {refusal, answer(nil), false},
		"a firewall hides the worker":     {refusal, silence, false},
		"the link is slow":                {slow, slow, false},
		"the prober has no descriptors":   {answer(syscall.EMFILE), answer(syscall.EMFILE), false},
		"the name server does not answer": {answer(&net.DNSError{IsTimeout: true}), silence, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			dial := func(ctx context.Context, network, address string) (net.Conn, error) {
				return map[string]DialFunc{"supervisor": tc.supervisor, "worker": tc.worker}[address](ctx, network, address)
			}
			if got := Unreachable(t.Context(), dial, "supervisor", "worker"); got != tc.want {
				t.Errorf("%s: unreachable is %v, want %v", name, got, tc.want)
			}
		})
	}
}

func TestPeersAreTheFirstProbers(t *testing.T) {
	snap := etcdstate.NewSnapshot()
	for _, id := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		snap.Hosts[id] = &topov1.Host{Id: id}
	}
	snap.Assignments["shop"] = &topov1.Assignment{Hosts: []string{"g", "a", "lost", "g", "c"}}
	snap.Assignments["other"] = &topov1.Assignment{Hosts: []string{"b", "d"}}
	got := Probers(snap, "a")
	if len(got) != maxProbers || !slices.Equal(got[:2], []string{"g", "c"}) || slices.Contains(got, "a") {
		t.Errorf("the probers are %v, want g, c and two more", got)
	}
}

func TestADeathNeedsHalfOfTheProbersAndNoneAgainst(t *testing.T) {
	for _, tc := range []struct {
		asked, unreachable, reachable int
		want                          bool
	}{{1, 1, 0, true}, {4, 2, 0, true}, {4, 3, 1, false}, {3, 1, 0, false}, {1, 0, 0, false}, {0, 0, 0, false}} {
		if got := Confirmed(tc.asked, tc.unreachable, tc.reachable); got != tc.want {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}
