package memetcd

import (
	"fmt"
	"math/rand/v2"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/cluster/localetcd"
)

func TestItAnswersAsEtcdDoes(t *testing.T) {
	etcd, err := localetcd.Start(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer etcd.Close()
	genuine, err := clientv3.NewFromURL(etcd.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer genuine.Close()
	fake, r := NewClient(t.Context()), rand.New(rand.NewPCG(1, 1))

	key := func() string { return []string{"a", "a/1", "a/2", "b", "b/1", "c"}[r.IntN(6)] }
	scope := func() []clientv3.OpOption { return []clientv3.OpOption{clientv3.WithPrefix()}[:r.IntN(2)] }
	var revision int64
	for i := range 400 {
		var guards []clientv3.Cmp
		for range r.IntN(3) {
			guard := clientv3.ModRevision(key())
			if r.IntN(2) == 0 {
				guard = guard.WithPrefix()
			}
			than := max(0, revision-r.Int64N(4)) * r.Int64N(2)
			guards = append(guards, clientv3.Compare(guard, []string{"=", "<", ">", "!="}[r.IntN(4)], than))
		}
		var ops []clientv3.Op
		for range 1 + r.IntN(3) {
			ops = append(ops, []clientv3.Op{clientv3.OpPut(key(), fmt.Sprint(i)), clientv3.OpDelete(key(), scope()...)}[r.IntN(3)/2])
		}
		read, options := key(), append(scope(), clientv3.WithRev(r.Int64N(revision+3)), clientv3.WithLimit(r.Int64N(3)))
		if r.IntN(5) == 0 {
			options = append(options, clientv3.WithCountOnly())
		}

		answers := func(c *clientv3.Client) (text string) {
			if resp, err := c.Txn(t.Context()).If(guards...).Then(ops...).Commit(); err != nil {
				text = err.Error()
			} else {
				text, revision = fmt.Sprint(resp.Succeeded, resp.Header.Revision), resp.Header.Revision
			}
			resp, err := c.Get(t.Context(), read, options...)
			if err != nil {
				return text + "; " + err.Error()
			}
			for _, kv := range resp.Kvs {
				text += fmt.Sprintf("; %s=%s at %d", kv.Key, kv.Value, kv.ModRevision)
			}
			return fmt.Sprintf("%s; %d %t", text, resp.Count, resp.More)
		}
		if got, want := answers(fake), answers(genuine); got != want {
			t.Fatalf("step %d: got %q, and etcd says %q", i, got, want)
		}
	}
	if revision < 50 {
		t.Errorf("only %d transactions wrote anything", revision-1)
	}
}
