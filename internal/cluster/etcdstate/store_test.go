package etcdstate

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/cluster/localetcd"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

var quiet = slog.New(slog.DiscardHandler)

// fixture is a store with a running mirror.
type fixture struct {
	*Store
	t      *testing.T
	ctx    context.Context
	mirror *Mirror
	group  sync.WaitGroup
}

func TestStore(t *testing.T) {
	etcd, err := localetcd.Start(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(etcd.Close)
	for name, test := range map[string]func(*testing.T, *fixture){
		"guards": testGuards, "election": testElection, "lease": testLease, "cordon": testCordon,
		"unreadable": testUnreadable, "repairs": testRepairs, "retired": testRetired, "pages": testPages, "current": testCurrent,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, err := Open([]string{etcd.Addr()}, name)
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			f := &fixture{Store: store, t: t, ctx: ctx, mirror: NewMirror(store)}
			defer f.group.Wait()
			defer cancel()
			f.group.Go(func() { _ = f.mirror.Run(ctx, quiet) })
			test(t, f)
		})
	}
}

func (f *fixture) await(ok func(*Snapshot) bool) *Snapshot {
	f.t.Helper()
	snap, err := f.mirror.Await(f.ctx, ok)
	if err != nil {
		f.t.Fatal(err)
	}
	return snap
}

// campaign returns a function that waits for the candidate's next term.
func (f *fixture) campaign(ctx context.Context, id string) func() *Term {
	terms := make(chan *Term, 100)
	f.group.Go(func() {
		_ = f.mirror.Campaign(ctx, quiet, &topov1.Leader{Id: id, Address: id + ":1"}, func(ctx context.Context, term *Term) {
			terms <- term
			<-ctx.Done()
		})
	})
	return func() *Term {
		select {
		case term := <-terms:
			return term
		case <-f.ctx.Done():
			f.t.Fatalf("%s was not elected", id)
			return nil
		}
	}
}

func (f *fixture) commit(term *Term, snap *Snapshot, c Change) *Snapshot {
	f.t.Helper()
	revision, err := term.Commit(f.ctx, snap, c)
	if err != nil {
		f.t.Fatal(err)
	}
	return f.await(func(s *Snapshot) bool { return s.Revision >= revision })
}

func submission(name string) Change {
	t := &privatepb.Topology{
		Name: name, Deployment: "d", Revision: 1, Graph: &topov1.Graph{Components: []*topov1.Component{{Name: "c", Tasks: 1}}},
	}
	a := &topov1.Assignment{
		Deployment: "d", Epoch: 1, Hosts: []string{"h"}, Blueprint: BlueprintOf(t),
		Tasks: map[string]*topov1.TaskWorkers{"c": {Workers: []uint32{0}}},
	}
	return Change{Name: name, Topology: t, Assignment: a, Pins: &privatepb.Pins{Hosts: []string{"h"}, Epoch: 1}}
}

func testGuards(t *testing.T, f *fixture) {
	term, empty := f.campaign(f.ctx, "n")(), NewSnapshot()
	f.commit(term, empty, submission("t"))
	both := f.commit(term, empty, submission("t2")) // another topology's change does not make a snapshot stale
	if _, err := term.Commit(f.ctx, empty, submission("t")); !errors.Is(err, ErrStale) {
		t.Errorf("a name was taken twice: %v", err)
	}

	notice := &privatepb.WorkerNotice{Deployment: "d", Epoch: 1, Address: "there:1"}
	if err := errors.Join(f.PublishNotice(f.ctx, both, "t", 0, notice), f.PublishNotice(f.ctx, both, "t2", 0, notice)); err != nil {
		t.Fatal(err)
	}
	after := f.commit(term, both, Change{Name: "t", Killed: &topov1.KillOutcome{Deployment: "d"}})
	if after.Topologies["t"] != nil || len(after.Notices) != 1 || after.Notice("t2", 0) == nil || after.Pins["t"] == nil {
		t.Errorf("want t gone but for its pins, and t2 whole; got %+v", after)
	}
	if err := f.PublishNotice(f.ctx, both, "t", 0, notice); !errors.Is(err, ErrStale) {
		t.Errorf("a notice outlived its topology: %v", err)
	}
	if both.Topologies["t"] == nil {
		t.Error("an old snapshot changed")
	}
}

func testCordon(t *testing.T, f *fixture) {
	term, open := f.campaign(f.ctx, "n")(), NewSnapshot()
	closed := f.commit(term, open, Change{Host: "h", Cordon: &topov1.Cordon{}})
	if _, err := term.Commit(f.ctx, open, submission("t")); !errors.Is(err, ErrStale) {
		t.Errorf("workers were placed in ignorance of a drain: %v", err)
	}
	f.commit(term, closed, submission("t"))
}

func TestOnlyALaterRegistrationIsADuplicate(t *testing.T) {
	type listing struct {
		address  string
		revision int64
	}
	for story, c := range map[string]struct {
		listings  []listing
		duplicate bool
	}{
		"a restart":        {[]listing{{"old", 1}, {"own", 2}}, false},
		"a lapse":          {[]listing{{"own", 2}, {}, {"own", 4}}, false},
		"a restore":        {[]listing{{"own", 2}, {"old", 1}}, false},
		"a copy of itself": {[]listing{{"own", 2}, {"copy", 3}}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := NewMirror(nil)
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error, 1)
			go func() { done <- m.WatchForDuplicate(ctx, "h", "own", func() {}) }()
			for _, l := range c.listings {
				snap := NewSnapshot()
				snap.Hosts["h"], snap.modified[hostsDir+"h"] = &topov1.Host{Address: l.address}, l.revision
				m.set(snap, 0)
				synctest.Wait()
			}
			cancel()
			if err := <-done; (err != nil) != c.duplicate {
				t.Errorf("after %s: %v", story, err)
			}
		})
	}
}

func testElection(t *testing.T, f *fixture) {
	// A key with no lease stands for a killed leader's: waiting would never free it.
	dead := txn{store: f.Store}
	dead.put(leaderKey, &topov1.Leader{Id: "first", Address: "first:0"})
	if _, err := dead.commit(f.ctx); err != nil {
		t.Fatal(err)
	}
	f.await(func(s *Snapshot) bool { return s.Leader != nil })
	second := f.campaign(f.ctx, "second")
	ctx, resign := context.WithCancel(f.ctx)
	defer resign()
	old := f.campaign(ctx, "first")()
	cluster := f.commit(old, NewSnapshot(), submission("a")).Cluster.GetId()

	resign()
	term := second()
	if _, err := old.Commit(f.ctx, NewSnapshot(), submission("b")); !errors.Is(err, ErrStale) {
		t.Errorf("a former leader wrote: %v", err)
	}
	if id := f.commit(term, NewSnapshot(), submission("b")).Cluster.GetId(); id != cluster || id == "" {
		t.Errorf("the cluster's id was %q and is %q", cluster, id)
	}
}

func testLease(t *testing.T, f *fixture) {
	ctx, leave := context.WithCancel(f.ctx)
	defer leave()
	f.group.Go(func() { _ = f.mirror.Register(ctx, quiet, &topov1.Host{Id: "h", Address: "h:1"}, nil, func() {}) })
	f.await(func(s *Snapshot) bool { return s.Hosts["h"] != nil })

	got, err := f.client.Get(f.ctx, f.prefix+hostsDir+"h")
	if err != nil {
		t.Fatal(err)
	}
	revoked, err := f.client.Revoke(f.ctx, clientv3.LeaseID(got.Kvs[0].Lease))
	if err != nil {
		t.Fatal(err)
	}
	f.await(func(s *Snapshot) bool { return s.Revision > revoked.Header.Revision && s.Hosts["h"] != nil })
	leave()
	f.await(func(s *Snapshot) bool { return s.Hosts["h"] == nil })
}

func TestAnAddressNeedsAPort(t *testing.T) {
	for _, member := range []string{"127.0.0.1", "http://127.0.0.1"} {
		if _, err := Open([]string{"127.0.0.1:1", member}, ""); err == nil || !strings.Contains(err.Error(), "has no port") {
			t.Errorf("%s: got %v", member, err)
		}
	}
}
