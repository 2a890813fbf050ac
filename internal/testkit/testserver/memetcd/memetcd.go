// Package memetcd is an in-memory fake of the part of etcd that package etcdstate uses. It starts no goroutine, so it
// works with a fake clock. It has no watches, and a lease is only a number on a key.
package memetcd

import (
	"context"
	"errors"
	"maps"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

var errUnsupported = errors.New("memetcd compares only revisions of change, and its transactions only put and delete")

// NewClient returns the client of an empty etcd, for one goroutine at a time. Only its Get and Txn work.
func NewClient(ctx context.Context) *clientv3.Client {
	client := clientv3.NewCtxClient(ctx)
	client.KV = clientv3.NewKVFromKVClient(&server{history: []keys{nil, {}}}, nil)
	return client
}

type server struct {
	pb.KVClient
	history []keys // by revision, of which the first is 1
}

type keys map[string]*mvccpb.KeyValue

func covers(from, to []byte, key string) bool {
	return key == string(from) && len(to) == 0 || string(from) <= key && key < string(to)
}

func (k keys) within(from, to []byte) (found []*mvccpb.KeyValue) {
	for _, key := range slices.Sorted(maps.Keys(k)) {
		if covers(from, to, key) {
			found = append(found, k[key])
		}
	}
	return found
}

func (s *server) header() *pb.ResponseHeader {
	return &pb.ResponseHeader{Revision: int64(len(s.history) - 1)}
}

// Range implements pb.KVClient.
func (s *server) Range(_ context.Context, req *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	resp := &pb.RangeResponse{Header: s.header()}
	revision := resp.Header.Revision
	if req.Revision > revision {
		return nil, rpctypes.ErrGRPCFutureRev
	}
	if req.Revision > 0 {
		revision = req.Revision
	}
	found := s.history[revision].within(req.Key, req.RangeEnd)
	resp.Count = int64(len(found))
	switch {
	case req.CountOnly:
	case req.Limit > 0 && resp.Count > req.Limit:
		resp.Kvs, resp.More = found[:req.Limit], true
	default:
		resp.Kvs = found
	}
	return resp, nil
}

// Txn implements pb.KVClient.
func (s *server) Txn(_ context.Context, req *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	if err := check(req); err != nil {
		return nil, err
	}
	revision := s.header().Revision
	old := s.history[revision]
	if slices.ContainsFunc(req.Compare, old.fails) {
		return &pb.TxnResponse{Header: s.header()}, nil
	}
	next := maps.Clone(old)
	for _, op := range req.Success {
		if put := op.GetRequestPut(); put != nil {
			next[string(put.Key)] = &mvccpb.KeyValue{Key: put.Key, Value: put.Value, Lease: put.Lease, ModRevision: revision + 1}
		} else {
			maps.DeleteFunc(next, func(key string, _ *mvccpb.KeyValue) bool { return deletes(op, key) })
		}
	}
	if !maps.Equal(old, next) {
		s.history = append(s.history, next)
	}
	return &pb.TxnResponse{Header: s.header(), Succeeded: true}, nil
}

func deletes(op *pb.RequestOp, key string) bool {
	d := op.GetRequestDeleteRange()
	return d != nil && covers(d.Key, d.RangeEnd, key)
}

// check refuses the features that are not modelled and, like etcd, a transaction that puts a key and also puts or
// deletes it again.
func check(req *pb.TxnRequest) error {
	if len(req.Failure) > 0 || slices.ContainsFunc(req.Compare, func(c *pb.Compare) bool { return c.Target != pb.Compare_MOD }) {
		return errUnsupported
	}
	put := map[string]bool{}
	for _, op := range req.Success {
		if op.GetRequestDeleteRange() != nil {
			continue
		}
		if op.GetRequestPut() == nil {
			return errUnsupported
		}
		key := string(op.GetRequestPut().Key)
		if put[key] || slices.ContainsFunc(req.Success, func(other *pb.RequestOp) bool { return deletes(other, key) }) {
			return rpctypes.ErrGRPCDuplicateKey
		}
		put[key] = true
	}
	return nil
}

// fails reports whether a comparison is false of any key in its range. An empty range is one key of revision 0.
func (k keys) fails(c *pb.Compare) bool {
	found := k.within(c.Key, c.RangeEnd)
	if len(found) == 0 {
		found = []*mvccpb.KeyValue{{}}
	}
	return slices.ContainsFunc(found, func(kv *mvccpb.KeyValue) bool {
		switch is, than := kv.ModRevision, c.GetModRevision(); c.Result {
		case pb.Compare_EQUAL:
			return is != than
		case pb.Compare_LESS:
			return is >= than
		case pb.Compare_GREATER:
			return is <= than
		default:
			return is == than
		}
	})
}
