package etcdstate

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

const (
	// probeEvery is how often a watch is asked for a sign of life.
	probeEvery = 1500 * time.Millisecond
	// silenceLimit is how long a watch lasts without one. The next is most likely on another member: one that is frozen or
	// cut off would otherwise hide a failover.
	silenceLimit = 2 * probeEvery
	// watchBacklog is how many of etcd's messages can wait, and so be delivered as one.
	watchBacklog = 256
	// maxWatchMessage is well above the size at which etcd splits a message, which is that of its largest request.
	maxWatchMessage = 64 << 20
)

// watch delivers the changes below the prefix from a revision on, each time with the revision up to which it has delivered
// all. What arrives while deliver runs comes in one call. A value in probe has it ask etcd for that revision at once.
//
// It returns nil when ctx ends or the watch falls silent, and an error when that breaks. The client's own Watch would
// reconnect in silence, and so go on from an etcd that has been restored as if nothing had been undone.
func (s *Store) watch(ctx context.Context, from int64, probe <-chan struct{}, deliver func([]entry, int64)) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	silence := time.AfterFunc(silenceLimit, cancel)
	defer silence.Stop()
	explain := func(err error) error {
		if ctx.Err() != nil {
			return nil
		}
		return s.explain(rpctypes.Error(err))
	}

	stream, err := etcdserverpb.NewWatchClient(s.client.ActiveConnection()).Watch(ctx, grpc.MaxCallRecvMsgSize(maxWatchMessage))
	if err != nil {
		return explain(err)
	}
	helpers.Go(func() { s.askForChanges(ctx, stream, from, probe) })
	var broken error
	responses := make(chan *etcdserverpb.WatchResponse, watchBacklog)
	helpers.Go(func() {
		defer close(responses)
		for {
			resp, err := stream.Recv()
			if err != nil {
				broken = err
				return
			}
			silence.Reset(silenceLimit)
			select {
			case responses <- resp:
			case <-ctx.Done():
				return
			}
		}
	})

	var changes []entry
	var revision int64
	taken := 0
	for resp := range responses {
		switch {
		case resp.CompactRevision != 0:
			return explain(rpctypes.ErrCompacted)
		case resp.Canceled:
			return explain(errors.New("it ended the watch: " + resp.CancelReason))
		case resp.Created: // its revision is etcd's, and the watch may not have come that far
		case len(resp.Events) == 0:
			revision = resp.Header.Revision
		}
		for _, event := range resp.Events {
			e := s.entryOf(event.Kv)
			e.deleted = event.Type == mvccpb.Event_DELETE
			changes, revision = append(changes, e), e.modified
		}
		taken++
		if !resp.Fragment && (len(responses) == 0 || taken >= watchBacklog) {
			deliver(changes, revision)
			changes, taken = nil, 0
		}
	}
	return explain(broken)
}

// askForChanges starts a watch on the stream and then probes it, until ctx ends or the stream breaks.
func (s *Store) askForChanges(ctx context.Context, stream etcdserverpb.Watch_WatchClient, from int64, probe <-chan struct{}) {
	// It starts at a revision that the caller has, because etcd answers no probe for a watch that starts in the future.
	request := &etcdserverpb.WatchRequest{RequestUnion: &etcdserverpb.WatchRequest_CreateRequest{
		CreateRequest: &etcdserverpb.WatchCreateRequest{
			Key: []byte(s.prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(s.prefix)), StartRevision: from, Fragment: true,
		},
	}}
	for beat := time.Tick(probeEvery); stream.Send(request) == nil; { // Recv has the cause of a failure
		request = &etcdserverpb.WatchRequest{RequestUnion: &etcdserverpb.WatchRequest_ProgressRequest{
			ProgressRequest: &etcdserverpb.WatchProgressRequest{},
		}}
		select {
		case <-beat:
		case <-probe:
		case <-ctx.Done():
			return
		}
	}
}
