package etcdstate

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// tardyLeases answers every renewal with err, after a delay.
type tardyLeases struct {
	clientv3.Lease
	delay time.Duration
	err   error
}

func (l tardyLeases) KeepAliveOnce(ctx context.Context, _ clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	select {
	case <-time.After(l.delay):
		return &clientv3.LeaseKeepAliveResponse{}, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestALeaseIsKeptForAsLongAsEtcdAnswersWithinItsLife(t *testing.T) {
	for name, tc := range map[string]struct {
		etcd tardyLeases
		kept time.Duration
	}{
		"quick":     {tardyLeases{}, time.Hour},
		"slow":      {tardyLeases{delay: 3 * time.Second}, time.Hour},
		"silent":    {tardyLeases{delay: time.Hour}, leaseTime},
		"forgotten": {tardyLeases{err: rpctypes.ErrLeaseNotFound}, renewEvery},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			began := time.Now()
			(&Store{client: &clientv3.Client{Lease: tc.etcd}}).renew(ctx, 1)
			if kept := time.Since(began); kept != tc.kept {
				t.Errorf("%s: it was kept for %v, want %v", name, kept, tc.kept)
			}
		})
	}
}
