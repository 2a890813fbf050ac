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
	// probeEvery is how often a watch requests a progress report, as a sign of life.
	probeEvery = 1500 * time.Millisecond
	// silenceLimit is how long a watch may go without any message before it is replaced. The new watch most likely uses
	// another member of etcd. A member that is frozen or cut off would otherwise hide a failover.
	silenceLimit = 2 * probeEvery
	// watchBacklog is how many of etcd's messages can be queued, and so merged into one delivery.
	watchBacklog = 256
	// maxWatchMessage is well above the size at which etcd fragments a message, which is etcd's limit on a request.
	maxWatchMessage = 64 << 20
)

// watch calls deliver with the changes below the prefix, starting at revision from. Each call also gets the revision up
// to which all changes have been delivered. Changes that arrive while deliver runs are merged into the next call. A
// value on probe requests a progress report from etcd at once.
//
// watch returns nil when ctx ends or the watch falls silent, and an error when the stream breaks. The etcd client's own
// Watch is unsuitable because it reconnects silently, and would continue on a restored etcd as if no write had been
// undone.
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
		case resp.Created: // its header has etcd's revision, which the watch may not have reached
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
	// The watch starts at a revision that the caller already has, because etcd sends no progress reports for a watch
	// that starts in the future.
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
