package nimbus

// Every nimbus keeps every blob that the cluster needs, so that any nimbus can take over. A nimbus always pulls its
// copies and verifies them. Before the leader stores a program, it asks the others to pull the program's blobs.
// keepBlobs later fetches whatever a nimbus has missed.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// replicateTimeout is longer than the lease of a nimbus that has just died, after which that nimbus no longer
	// counts.
	replicateTimeout = 20 * time.Second
	// copyRetry is the pause before a failed copy is tried again.
	copyRetry = time.Second
	// recountAfter limits how often the needed blobs are listed, however often the snapshot changes.
	recountAfter = 100 * time.Millisecond
)

// Locate implements privatepb.PeersServer.
func (s *server) Locate(ctx context.Context, _ *privatepb.LocateRequest) (*privatepb.LocateResponse, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	leads := s.term.Load() != nil && snap.Leader.GetId() == s.self.GetId()
	// If etcd is too full for an election, this nimbus takes the calls: it can explain that, and kill topologies.
	leads = leads || s.checkElectable(ctx, snap) != nil
	return &privatepb.LocateResponse{Leads: leads, Others: s.others(snap), Cluster: snap.Cluster.GetId()}, nil
}

// Replicate implements privatepb.PeersServer.
func (s *server) Replicate(ctx context.Context, req *privatepb.ReplicateRequest) (*privatepb.ReplicateResponse, error) {
	snap, _ := s.mirror.Latest()
	for _, digest := range req.GetSha256() {
		if err := blob.CheckDigest(digest); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
		if err := s.blobs.Fetch(ctx, digest, s.others(snap)); err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "it cannot copy the blob %.12s: %v", digest, err)
		}
	}
	return &privatepb.ReplicateResponse{}, nil
}

// others returns the addresses of the live nimbuses but this one.
func (s *server) others(snap *etcdstate.Snapshot) []string {
	return slices.DeleteFunc(snap.NimbusAddresses(), func(addr string) bool { return addr == s.self.GetAddress() })
}

// replicate returns once p's blobs are on this nimbus and on a majority of the live nimbuses. A majority includes at
// least one other nimbus if there is any, yet one faulty nimbus among three delays nothing. Its errors are gRPC
// statuses.
func (s *server) replicate(ctx context.Context, p *topov1.Program) error {
	digests := program.Blobs(p)
	if len(digests) == 0 {
		return nil
	}
	for deadline := time.Now().Add(replicateTimeout); ; {
		snap, err := s.read(ctx)
		if err != nil {
			return err
		}
		others := s.others(snap)
		for _, digest := range digests {
			if err := s.blobs.Fetch(ctx, digest, others); err != nil {
				return missingBlobError(digest)
			}
		}
		if err = s.copyToMajority(ctx, snap, digests); err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return status.Errorf(codes.FailedPrecondition, "the program would not outlive this nimbus, as too few of the "+
				"others took a copy; fix or stop them:\n%v", err)
		}
		if !wait.Sleep(ctx, copyRetry) {
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// missingBlobError returns the error for a blob that no nimbus has. Its detail tells the client to upload the blob.
func missingBlobError(digest string) error {
	st, err := status.Newf(codes.FailedPrecondition, "nimbus lacks the blob %s: upload it first", digest).
		WithDetails(&privatepb.ReplicateRequest{Sha256: []string{digest}})
	return cmp.Or(err, st.Err())
}

// copyToMajority asks the other nimbuses to copy the blobs, and waits until a majority, counting this nimbus, has them.
func (s *server) copyToMajority(ctx context.Context, snap *etcdstate.Snapshot, digests []string) error {
	others := s.others(snap)
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(others))
	for _, addr := range others {
		ctx, abandon := context.WithCancel(ctx)
		asking.Go(func() { results <- s.askToCopy(ctx, addr, digests) })
		asking.Go(func() { // a copy has no timeout, so only the lease shows a nimbus is frozen
			defer abandon()
			_, _ = s.mirror.Await(ctx, func(now *etcdstate.Snapshot) bool {
				return now.Revision >= snap.Revision && !slices.Contains(now.NimbusAddresses(), addr)
			})
		})
	}
	var failures []string
	for wanted := (len(others) + 1) / 2; wanted > 0; {
		if err := <-results; err != nil {
			failures = append(failures, err.Error())
		} else {
			wanted--
		}
		if len(failures) > len(others)/2 {
			return fmt.Errorf("  %s", strings.Join(failures, "\n  "))
		}
	}
	return nil
}

func (s *server) askToCopy(ctx context.Context, addr string, digests []string) error {
	conn, err := endpoint.Dial(addr, s.trust, pki.Nimbus)
	if err == nil {
		defer conn.Close()
		_, err = privatepb.NewPeersClient(conn).Replicate(ctx, &privatepb.ReplicateRequest{Sha256: digests})
	}
	if err != nil {
		return fmt.Errorf("nimbus at %s: %s", addr, status.Convert(err).Message())
	}
	return nil
}

// keepBlobs keeps the folder of blobs in step with the cluster until ctx ends. It fetches a missing blob as soon as a
// snapshot needs it. At every sweep it deletes the blobs that have not been needed for keep, and verifies the others
// again.
func (s *server) keepBlobs(ctx context.Context, keep time.Duration) {
	sweeps := time.NewTicker(depot.SweepEvery(keep))
	defer sweeps.Stop()
	intact := map[string]bool{} // false for a blob whose failure has been logged
	for ctx.Err() == nil {
		snap, changed := s.mirror.Latest()
		var retry <-chan time.Time
		if snap != nil && !s.catchUp(ctx, snap, intact) {
			changed, retry = nil, time.After(copyRetry)
		}
		select {
		case <-changed:
			wait.Sleep(ctx, recountAfter)
		case <-retry:
		case <-sweeps.C:
			s.sweep(ctx, keep)
			clear(intact)
		case <-ctx.Done():
		}
	}
}

// catchUp fetches the blobs that snap needs and that are not known to be intact. It reports whether all are present
// now.
func (s *server) catchUp(ctx context.Context, snap *etcdstate.Snapshot, intact map[string]bool) bool {
	complete := true
	for _, digest := range slices.Sorted(maps.Keys(snap.Blobs())) {
		good, tried := intact[digest]
		if good {
			continue
		}
		err := s.blobs.Fetch(ctx, digest, s.others(snap))
		if err != nil && !tried && ctx.Err() == nil {
			s.log.Warn("cannot copy a blob that the cluster needs; will keep trying", "sha256", digest, "error", err)
		}
		intact[digest] = err == nil
		complete = complete && err == nil
	}
	return complete
}

// sweep deletes old blobs. It uses a snapshot that etcd has confirmed, because a mirror that is cut off does not know
// which blobs are needed now.
func (s *server) sweep(ctx context.Context, keep time.Duration) {
	snap, err := s.mirror.Current(ctx)
	if err != nil {
		return // the mirror logs an outage
	}
	deleted, err := s.blobs.Sweep(snap.Blobs(), time.Now(), keep)
	if len(deleted) > 0 {
		s.log.Info("deleted binaries and files that are no longer needed", "count", len(deleted))
	}
	if err != nil {
		s.log.Warn("cannot collect old binaries and files", "error", err)
	}
}
