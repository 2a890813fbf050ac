package etcdstate

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/topo/topo/internal/cluster/localetcd"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// onRange returns an option by which a store tells of each reply to a read.
func onRange(see func(*etcdserverpb.RangeResponse)) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn,
		invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		err := invoke(ctx, method, req, reply, cc, opts...)
		if resp, ok := reply.(*etcdserverpb.RangeResponse); ok && err == nil {
			see(resp)
		}
		return err
	})
}

func testPages(t *testing.T, f *fixture) {
	for batch := range 3 {
		write := txn{store: f.Store}
		for i := range 100 {
			write.put(fmt.Sprintf("%sh%d-%d", cordonsDir, batch, i), &topov1.Cordon{})
		}
		must(write.commit(f.ctx))
	}
	largest := 0
	reader := must(Open(f.client.Endpoints(), f.prefix, onRange(func(page *etcdserverpb.RangeResponse) {
		largest = max(largest, len(page.Kvs))
		if page.More {
			must(f.client.Delete(f.ctx, f.prefix+cordonsDir, clientv3.WithPrefix()))
		}
	})))
	defer reader.Close()
	if snap := must(reader.Read(f.ctx)); len(snap.Cordons) != 300 || largest != pageKeys {
		t.Errorf("it read %d of 300 keys that were deleted meanwhile, in pages of %d", len(snap.Cordons), largest)
	}
}

func testCurrent(t *testing.T, f *fixture) {
	var values atomic.Int64
	store := must(Open(f.client.Endpoints(), f.prefix, onRange(func(r *etcdserverpb.RangeResponse) { values.Add(int64(len(r.Kvs))) })))
	defer store.Close()
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	m := NewBriefMirror(store)
	f.group.Go(func() { _ = m.Run(ctx, quiet) })
	must(m.Current(ctx))

	for i := range uint64(20) {
		must(f.client.Put(ctx, f.prefix+historiesDir+"t", encoded(&topov1.History{Deployment: "d", Revisions: []*topov1.Revision{{
			Number: i, State: topov1.RevisionState_REVISION_STATE_CURRENT, Graph: &topov1.Graph{Name: "large"},
		}}})))
		must(f.client.Put(ctx, "/another-program", "")) // no event tells the mirror of this revision
		if r := must(m.Current(ctx)).Histories["t"].GetRevisions()[0]; r.GetNumber() != i || r.GetGraph() != nil {
			t.Fatalf("after the write of revision %d it has %v", i, r)
		}
	}
	if values.Load() > 0 {
		t.Errorf("it has read %d values", values.Load())
	}
}

func TestAMirrorResumesUnlessEtcdWasRestored(t *testing.T) {
	etcd := must(localetcd.Start(t.Context(), t.TempDir()))
	defer etcd.Close()
	var values atomic.Int64
	store := must(Open([]string{etcd.Addr()}, "", onRange(func(r *etcdserverpb.RangeResponse) { values.Add(int64(len(r.Kvs))) })))
	defer store.Close()
	ctx := t.Context()
	put := func(host string) int64 {
		return must(store.client.Put(ctx, store.prefix+cordonsDir+host, encoded(&topov1.Cordon{}))).Header.Revision
	}
	f := &follower{mirror: NewMirror(store), store: store, log: quiet}
	// follow runs watches until the mirror is current, and returns its hosts and whether it read everything.
	follow := func() (string, bool) {
		var following sync.WaitGroup
		defer following.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		values.Store(0)
		following.Go(func() { _ = keepRetrying(ctx, quiet, "", f.follow) })
		var hosts []string
		snap := must(f.mirror.Current(ctx))
		for _, host := range []string{"a", "b", "c", "undone"} {
			if snap.Cordons[host] != nil {
				hosts = append(hosts, host)
			}
		}
		return strings.Join(hosts, ""), values.Load() > 0
	}
	// undone gives the follower a write that etcd does not have, as a restore leaves it.
	undone := func(revision int64) {
		f.snap = f.snap.clone()
		f.snap.Revision = revision - 1
		f.advance([]entry{{key: cordonsDir + "undone", value: []byte(encoded(&topov1.Cordon{})), modified: revision}}, revision)
		f.mirror.set(f.snap, 0)
	}
	for _, step := range []struct {
		story   string
		do      func()
		hosts   string
		rereads bool
	}{
		{"the start", func() { put("a") }, "a", true},
		{"a broken watch", func() { put("b") }, "ab", false},
		{"a deletion", func() { must(store.client.Delete(ctx, store.prefix+cordonsDir+"b")) }, "a", false},
		{"a broken watch after it", func() { put("b") }, "ab", false},
		{"a restore to an earlier revision", func() { undone(f.synced + 100) }, "ab", true},
		{"a restore, and writes that pass the revision", func() { undone(put("c")) }, "abc", true},
		{"a compaction", func() { put("a"); must(store.client.Compact(ctx, put("a"))) }, "abc", true},
	} {
		step.do()
		if hosts, reread := follow(); hosts != step.hosts || reread != step.rereads {
			t.Errorf("after %s it has %q, want %q; it read everything: %v", step.story, hosts, step.hosts, reread)
		}
	}
}
