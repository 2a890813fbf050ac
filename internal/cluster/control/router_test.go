package control

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// fake is a nimbus whose calls all do what a test tells them to.
type fake struct {
	privatepb.UnimplementedPeersServer
	topov1.UnimplementedNimbusServer
	topov1.UnimplementedDeadLettersServer

	addr, cluster string
	leads         atomic.Bool
	calls         atomic.Int32

	mu      sync.Mutex
	others  []string
	located func()
	called  func() error
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func start(t *testing.T, cluster string, leads bool) *fake {
	t.Helper()
	l, server := listen(t), grpc.NewServer()
	f := &fake{addr: l.Addr().String(), cluster: cluster, located: func() {}, called: func() error { return nil }}
	f.leads.Store(leads)
	privatepb.RegisterPeersServer(server, f)
	topov1.RegisterNimbusServer(server, f)
	topov1.RegisterDeadLettersServer(server, f)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return f
}

func (f *fake) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) Locate(context.Context, *privatepb.LocateRequest) (*privatepb.LocateResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.located()
	return &privatepb.LocateResponse{Leads: f.leads.Load(), Others: f.others, Cluster: f.cluster}, nil
}

func (f *fake) call() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls.Add(1)
	return f.called()
}

func (f *fake) List(context.Context, *topov1.ListRequest) (*topov1.ListResponse, error) {
	return &topov1.ListResponse{}, f.call()
}

func (f *fake) Kill(context.Context, *topov1.KillRequest) (*topov1.KillOutcome, error) {
	return &topov1.KillOutcome{}, f.call()
}

func (f *fake) Purge(context.Context, *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return &topov1.LetterTally{}, f.call()
}

func dial(t *testing.T, addrs ...string) *Client {
	t.Helper()
	c, err := Dial(strings.Join(addrs, ", "), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func kill(t *testing.T, c *Client) error {
	t.Helper()
	_, err := c.Kill(t.Context(), &topov1.KillRequest{Name: "t", Deployment: "d"})
	return err
}

func wantCalls(t *testing.T, err error, calls map[*fake]int32) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for f, want := range calls {
		if got := f.calls.Load(); got != want {
			t.Errorf("the nimbus at %s had %d calls, want %d", f.addr, got, want)
		}
	}
}

func TestAStandbyServesReadsAndNamesTheLeader(t *testing.T) {
	standby, leader := start(t, "c", false), start(t, "c", true)
	standby.set(func() { standby.others = []string{leader.addr} })
	frozen := listen(t).Addr().String() // it never accepts
	c := dial(t, frozen, standby.addr)
	_, err := c.List(t.Context())
	wantCalls(t, err, map[*fake]int32{standby: 1, leader: 0})
	wantCalls(t, kill(t, c), map[*fake]int32{standby: 1, leader: 1})
}

func TestAChangeWaitsForAnElectionAndIgnoresAnotherCluster(t *testing.T) {
	standby, stranger := start(t, "c", false), start(t, "other", true)
	standby.set(func() { standby.others = []string{stranger.addr} })
	asked := 0
	stranger.set(func() { stranger.located = func() { asked++; standby.leads.Store(asked > 1) } })
	wantCalls(t, kill(t, dial(t, standby.addr)), map[*fake]int32{standby: 1, stranger: 0})
}

func TestOnlyAnIdempotentChangeIsRepeatedOnTheNextLeader(t *testing.T) {
	failover := func() (c *Client, first, next *fake) {
		first, next = start(t, "c", true), start(t, "c", false)
		first.set(func() {
			first.others = []string{next.addr}
			first.called = func() error {
				first.leads.Store(false)
				next.leads.Store(true)
				return status.Error(codes.Unavailable, "deposed")
			}
		})
		return dial(t, first.addr), first, next
	}
	c, first, next := failover()
	wantCalls(t, kill(t, c), map[*fake]int32{first: 1, next: 1})

	c, first, next = failover()
	_, err := c.Letters().Purge(t.Context(), &topov1.LetterQuery{Topology: "t"})
	if err == nil || !strings.Contains(err.Error(), "may or may not have taken effect") {
		t.Errorf("got %v", err)
	}
	wantCalls(t, nil, map[*fake]int32{first: 1, next: 0})
}

func TestACallToASilentLeaderGoesToItsSuccessor(t *testing.T) {
	first, next := start(t, "c", true), start(t, "c", false)
	first.set(func() {
		first.others = []string{next.addr}
		first.called = func() error { // it holds the lock, and so answers nothing
			next.leads.Store(true)
			<-t.Context().Done()
			return nil
		}
	})
	wantCalls(t, kill(t, dial(t, first.addr)), map[*fake]int32{first: 1, next: 1})
}

func TestALeaderUnderAnotherAddressIsNoSuccessor(t *testing.T) {
	leader, alias := start(t, "c", true), start(t, "c", true)
	r, err := newRouter(leader.addr+","+alias.addr, endpoint.Everyone())
	if err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "it goes on with the leader", func() bool { return !r.hasSuccessor(t.Context(), leader.addr) })
	leader.leads.Store(false)
	poll.Until(t, "it finds the successor", func() bool { return r.hasSuccessor(t.Context(), leader.addr) })
}

func TestEveryAddressThatFailsIsNamed(t *testing.T) {
	var addrs []string
	for range 2 {
		l := listen(t)
		addrs = append(addrs, l.Addr().String())
		go func() { // it answers as no gRPC server would
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
				_ = conn.Close()
			}
		}()
	}
	err := kill(t, dial(t, addrs...))
	if err == nil || !strings.Contains(err.Error(), addrs[0]) || !strings.Contains(err.Error(), addrs[1]) {
		t.Errorf("got %v", err)
	}
	if _, err := Dial(addrs[0]+",nimbus2", ""); err == nil || errors.As(err, new(UnreachableError)) {
		t.Errorf("an address without a port gave %v", err)
	}
}
