// Package etcdstate keeps the cluster's state in etcd: topologies, assignments, live hosts and the leader, as versioned
// protobuf values under one prefix.
//
// Readers never act on single events. They take a whole [Snapshot] from a [Mirror], which follows etcd with a watch,
// and reconcile against it. Every write is a transaction that fails with [ErrStale] if the keys that it was planned
// from have changed. Only the leader, through its [Term], changes topologies and assignments.
package etcdstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// DefaultPrefix is the prefix of a cluster's keys unless another is configured.
	DefaultPrefix = "/topo"

	// callTimeout bounds every call to etcd, whose client would otherwise wait for ever.
	callTimeout = 5 * time.Second
	// memberSilence is how long a member of etcd may leave sent data unacknowledged before calls go to the other
	// members. It is shorter than the time to detect a dead host, because the member and the host may have shared a
	// machine.
	memberSilence = 2 * time.Second
	// retryDelay is the pause before a failed watch or lease is set up again.
	retryDelay = 500 * time.Millisecond
)

// ErrStale is the error for a write whose snapshot, or whose leadership, is out of date. Nothing was written.
var ErrStale = errors.New("the cluster changed in the meantime")

// Store is one cluster's part of etcd. It is safe for concurrent use.
type Store struct {
	client *clientv3.Client
	prefix string // ends in a slash
}

// Open returns a store without waiting for etcd to answer. The options are for TLS.
func Open(endpoints []string, prefix string, options ...grpc.DialOption) (*Store, error) {
	if len(endpoints) == 0 {
		return nil, advice.Errorf("no etcd is named: give its address with %s", advice.Etcd)
	}
	for _, member := range endpoints {
		addr := strings.TrimPrefix(strings.TrimPrefix(member, "http://"), "https://")
		if !strings.Contains(addr, ":") { // a socket's address has a colon too, after its scheme
			return nil, advice.Errorf("%s: %q has no port: write it as HOST:PORT, such as 127.0.0.1:2379", advice.Etcd, member)
		}
	}
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: memberSilence,
		DialOptions: append(options,
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: callTimeout}),
		),
	})
	if err != nil {
		return nil, fmt.Errorf("etcd at %s: %w", strings.Join(endpoints, ","), err)
	}
	return New(client, prefix), nil
}

// New returns the store that a client reaches. Closing it closes the client.
func New(client *clientv3.Client, prefix string) *Store {
	return &Store{client: client, prefix: strings.TrimRight(cmp.Or(prefix, DefaultPrefix), "/") + "/"}
}

// Close ends the connection to etcd.
func (s *Store) Close() { _ = s.client.Close() } // it only reports its own cancelled context

// Ping returns nil if etcd has a quorum and lets this client read.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.revision(ctx)
	return err
}

// revision returns etcd's present revision, as a quorum of its members confirms it.
func (s *Store) revision(ctx context.Context) (int64, error) {
	resp, err := s.get(ctx, clusterKey, clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	return resp.Header.Revision, nil
}

// get makes one linearizable read. key is relative to the prefix.
func (s *Store) get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := s.client.Get(ctx, s.prefix+key, opts...)
	return resp, s.explain(err)
}

// explain adds etcd's address and advice to err, which may be nil.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	where := strings.Join(s.client.Endpoints(), ",")
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("etcd at %s did not answer within %v: check that it runs and has a quorum", where, callTimeout)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("etcd at %s %w, so it stores nothing: free space with `etcdctl compact REVISION` and "+
			"`etcdctl defrag --cluster`, or raise its quota-backend-bytes, and then run `etcdctl alarm disarm`", where, ErrFull)
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("etcd at %s: %w: check the certificates, and that `topo secure-etcd` was run for the prefix %s",
			where, err, s.prefix)
	case status.Code(err) == codes.Unimplemented:
		return advice.Errorf("the server at %s is not etcd: check %s (%w)", where, advice.Etcd, err)
	}
	return fmt.Errorf("etcd at %s: %w", where, err)
}

// txn builds a transaction. The keys that its methods take are relative to the prefix.
type txn struct {
	store  *Store
	guards []clientv3.Cmp
	ops    []clientv3.Op
	err    error
}

// unchanged makes the transaction fail if key has been written, created or deleted since snap.
func (t *txn) unchanged(snap *Snapshot, key string) {
	t.guards = append(t.guards, clientv3.Compare(clientv3.ModRevision(t.store.prefix+key), "=", snap.modified[key]))
}

func (t *txn) put(key string, m proto.Message, opts ...clientv3.OpOption) {
	value, err := Encode(m)
	t.err = errors.Join(t.err, err)
	t.ops = append(t.ops, clientv3.OpPut(t.store.prefix+key, string(value), opts...))
}

func (t *txn) delete(key string, opts ...clientv3.OpOption) {
	t.ops = append(t.ops, clientv3.OpDelete(t.store.prefix+key, opts...))
}

// commit returns the revision of the write.
func (t *txn) commit(ctx context.Context) (int64, error) {
	if t.err != nil {
		return 0, t.err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := t.store.client.Txn(ctx).If(t.guards...).Then(t.ops...).Commit()
	if err != nil {
		return 0, t.store.explain(err)
	}
	if !resp.Succeeded {
		return 0, ErrStale
	}
	return resp.Header.Revision, nil
}

// version is the format version that this build writes, and the highest that it reads.
const version = 1

var errDamaged = errors.New("it is damaged, or not a value of Topo's")

// Encode returns m in the versioned form in which it is stored.
func Encode(m proto.Message) ([]byte, error) {
	value, err := proto.Marshal(m)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&privatepb.Stored{Version: version, Value: value})
}

// Decode reverses Encode.
func Decode(data []byte, into proto.Message) error {
	var wrapper privatepb.Stored
	if err := proto.Unmarshal(data, &wrapper); err != nil || wrapper.GetVersion() == 0 {
		return errDamaged
	}
	if wrapper.GetVersion() > version {
		return fmt.Errorf("it was %w", stored.Newer(int(wrapper.GetVersion()), version))
	}
	if err := proto.Unmarshal(wrapper.GetValue(), into); err != nil {
		return errDamaged
	}
	return nil
}
