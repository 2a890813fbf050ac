package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// forwardRetry is the pause before another attempt to hand over queued dead letters.
	forwardRetry = 2 * time.Second
	// restorePoll is how often a host that has replayed dead letters but no longer has a worker checks whether a
	// restore has queued them again.
	restorePoll = 10 * time.Second
)

// newestSnapshot returns a snapshot that etcd has confirmed, so that this host agrees with nimbus on which hosts are
// lost and where the topology has run. If etcd is unreachable, it returns the mirror's latest snapshot, which may be
// nil.
func (s *supervisor) newestSnapshot(ctx context.Context, topology string) *etcdstate.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	snap, err := s.mirror.Current(ctx)
	if err != nil {
		snap, _ = s.mirror.Latest()
		return snap
	}
	snap, _ = s.store.Recall(ctx, snap, topology) // nimbus reports a failure
	return snap
}

func (s *supervisor) openLetters(ctx context.Context, topology string) (admin.Store, error) {
	folder := admin.Folder{
		Dir: s.dataDir(topology), Host: s.host.GetId(), Hide: s.secrets.hide, Queued: func() { wait.Wake(s.forward) },
	}
	snap := s.newestSnapshot(ctx, topology)
	user, adopts := s.users.of(topology), s.adopts(snap, topology)
	if user != nil {
		folder.As = user.as
	}
	folder.HadWorker = snap != nil && slices.Contains(hostsOf(snap, topology), folder.Host)
	if _, err := os.Stat(folder.Dir); err != nil && !adopts && !folder.HadWorker {
		return folder, nil
	}
	folder.ShareOf = s.shareOf(ctx, snap, topology)
	if adopts {
		folder.Lost = lostHosts(snap, topology)
	}
	if err := user.own(folder.Dir); err != nil {
		return nil, err
	}
	err := user.as(func() (err error) {
		folder.Backup, err = s.backupOf(topology)
		return err
	})
	return folder, err
}

// forwardLetters hands over the queued dead letters of each topology that runs only on other hosts, until ctx ends. It
// works from the current snapshot, so dead letters that were queued while nothing ran follow the next submission to its
// hosts.
func (s *supervisor) forwardLetters(ctx context.Context) {
	logged := lastErrors{}
	s.mirror.Loop(ctx, s.forward, func(snap *etcdstate.Snapshot) (retry time.Duration) {
		for topology, host := range s.recipients(snap) {
			store := deadletter.Dir(s.dataDir(topology))
			queued, _ := deadletter.Size(deadletter.QueueDir(store))
			replayed, _ := deadletter.Size(deadletter.ReplayedDir(store)) // a restore may queue these again
			if queued+replayed == 0 {
				continue
			}
			err := s.withBackup(ctx, topology, func() error {
				return deadletter.HandOver(ctx, store, func(segment string, content io.Reader) error {
					head := &privatepb.HandOverRequest{Topology: topology, Segment: segment}
					return s.handOver(ctx, host, privatepb.SupervisorClient.HandOver, head, content)
				})
			})
			if logged.isNew(topology, err) && ctx.Err() == nil {
				s.log.Warn("cannot hand over queued dead letters; will keep trying",
					"topology", topology, "to", host.GetId(), "error", err)
			}
			// Retry even after a success, because a worker that is stopping may still have claimed some dead letters.
			if left, _ := deadletter.Size(deadletter.QueueDir(store)); left > 0 {
				retry = forwardRetry
			} else if replayed > 0 && retry == 0 {
				retry = restorePoll
			}
		}
		return retry
	})
}

// lastErrors holds the latest error of each topology, so that an error which repeats is logged once.
type lastErrors map[string]string

// isNew records the result of an attempt, and reports whether it is an error other than the previous attempt's.
func (last lastErrors) isNew(topology string, err error) bool {
	previous := last[topology]
	if err == nil {
		delete(last, topology)
		return false
	}
	last[topology] = err.Error()
	return last[topology] != previous
}

// recipients returns, for each topology that has a folder but no worker on this host, a live host where it has a
// worker.
func (s *supervisor) recipients(snap *etcdstate.Snapshot) map[string]*topov1.Host {
	recipients := map[string]*topov1.Host{}
	folders, _ := os.ReadDir(s.dataDir("")) // without the folder, there are no dead letters
	for _, folder := range folders {
		topology, t := folder.Name(), snap.Topologies[folder.Name()]
		hosts := snap.Assignment(topology).GetHosts()
		live := slices.IndexFunc(hosts, func(id string) bool { return snap.Hosts[id] != nil })
		if t.GetKill() == nil && live >= 0 && !slices.Contains(hosts, s.host.GetId()) {
			recipients[topology] = snap.Hosts[hosts[live]]
		}
	}
	return recipients
}

// transferCall is the method HandOver, for queued dead letters, or Shelter, for stored dead letters.
type transferCall func(privatepb.SupervisorClient, context.Context, ...grpc.CallOption) (privatepb.Supervisor_HandOverClient, error)

// handOver sends one segment of dead letters to a host. It returns nil only once the host has stored all of it durably.
func (s *supervisor) handOver(ctx context.Context, to *topov1.Host, call transferCall, head *privatepb.HandOverRequest,
	content io.Reader,
) error {
	conn, err := endpoint.Dial(to.GetAddress(), s.trust, pki.Supervisor)
	if err != nil {
		return err
	}
	defer conn.Close() // this aborts an unfinished stream, so the receiver keeps nothing
	stream, err := call(privatepb.NewSupervisorClient(conn), ctx)
	if err != nil {
		return err
	}
	if err = stream.Send(head); err == nil {
		err = blob.Send(content, func(chunk []byte) error { return stream.Send(&privatepb.HandOverRequest{Data: chunk}) })
	}
	if err == nil || errors.Is(err, io.EOF) { // the reason for an EOF comes with the reply
		_, err = stream.CloseAndRecv()
	}
	return err
}

// HandOver implements privatepb.SupervisorServer.
func (s *supervisor) HandOver(stream privatepb.Supervisor_HandOverServer) error {
	return s.receive(stream, deadletter.QueueDir)
}

// receive stores one segment of dead letters. folderIn maps the topology's store to the folder that gets the segment.
func (s *supervisor) receive(stream privatepb.Supervisor_HandOverServer, folderIn func(store string) string) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := name.Check("topology", first.GetTopology()); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	content := io.MultiReader(bytes.NewReader(first.GetData()), blob.Receive(func() ([]byte, error) {
		req, err := stream.Recv()
		return req.GetData(), err
	}))
	user, dir := s.users.of(first.GetTopology()), s.dataDir(first.GetTopology())
	if err = user.own(dir); err == nil {
		err = s.withBackup(stream.Context(), first.GetTopology(), func() error {
			return deadletter.Receive(folderIn(deadletter.Dir(dir)), first.GetSegment(), content)
		})
	}
	if err != nil {
		return fmt.Errorf("supervisor %s cannot take them: %w", s.host.GetId(), err)
	}
	wait.Wake(s.forward) // the topology may have moved on meanwhile
	return stream.SendAndClose(&privatepb.HandOverResponse{})
}
