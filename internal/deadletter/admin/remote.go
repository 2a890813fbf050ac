package admin

// Both ends of the service topov1.DeadLetters.

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Opener returns the Store of a topology, whose name has been checked. The Store is used only until ctx ends.
type Opener func(ctx context.Context, topology string) (Store, error)

// Register registers the service on s. It serves the stores that open returns.
func Register(s grpc.ServiceRegistrar, open Opener) {
	topov1.RegisterDeadLettersServer(s, server{opener: open})
}

type server struct {
	topov1.UnimplementedDeadLettersServer
	opener Opener
}

// For checks a request's query, and opens the store of its topology.
func (open Opener) For(ctx context.Context, q *topov1.LetterQuery) (Store, error) {
	if err := Check(q); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return open(ctx, q.GetTopology())
}

func (s server) Read(q *topov1.LetterQuery, stream topov1.DeadLetters_ReadServer) error {
	store, err := s.opener.For(stream.Context(), q)
	if err != nil {
		return err
	}
	for part, err := range store.Read(stream.Context(), q) {
		if err == nil {
			err = stream.Send(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s server) Count(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return s.call(ctx, q, Store.Count)
}

func (s server) Purge(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return s.call(ctx, q, Store.Purge)
}

func (s server) Replay(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return s.call(ctx, q, Store.Replay)
}

func (s server) call(ctx context.Context, q *topov1.LetterQuery, do operation) (*topov1.LetterTally, error) {
	store, err := s.opener.For(ctx, q)
	if err != nil {
		return nil, err
	}
	return do(store, ctx, q)
}

// Remote returns the Store that a nimbus or a supervisor serves on conn. explain converts each error of gRPC, and must
// return nil for nil.
func Remote(conn grpc.ClientConnInterface, explain func(error) error) Store {
	return remote{topov1.NewDeadLettersClient(conn), explain}
}

type remote struct {
	api     topov1.DeadLettersClient
	explain func(error) error
}

func (r remote) Read(ctx context.Context, q *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error] {
	return func(yield func(*topov1.LetterPart, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := r.api.Read(ctx, q)
		for err == nil {
			var part *topov1.LetterPart
			if part, err = stream.Recv(); err == nil && !yield(part, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, r.explain(err))
		}
	}
}

func (r remote) Count(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	t, err := r.api.Count(ctx, q)
	return t, r.explain(err)
}

func (r remote) Purge(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	t, err := r.api.Purge(ctx, q)
	return t, r.explain(err)
}

func (r remote) Replay(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	t, err := r.api.Replay(ctx, q)
	return t, r.explain(err)
}
