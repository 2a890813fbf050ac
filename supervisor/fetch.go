package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/program"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// fetchRetry is the pause before the nimbuses are asked again.
const fetchRetry = 500 * time.Millisecond

// fetch makes sure that the host has intact copies of p's binary and files. It needs a nimbus only for the blobs that
// are missing.
func (s *supervisor) fetch(ctx context.Context, p *topov1.Program) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.detached, cancel)()

	for _, digest := range program.Blobs(p) {
		err := s.fetchBlob(ctx, digest)
		s.noteShortage(err, "blobs", digest)
		if s.detached.Err() != nil {
			return errDetached
		}
		if err != nil {
			return fmt.Errorf("fetch %s: %w", describeBlob(p, digest), err)
		}
	}
	return nil
}

// fetchBlob retries for as long as some nimbus is unreachable. That is not the program's fault, so it must not count as
// a failed start.
func (s *supervisor) fetchBlob(ctx context.Context, digest string) error {
	for logged := false; ; logged = true {
		snap, _ := s.mirror.Latest()
		err := s.blobs.Fetch(ctx, digest, snap.NimbusAddresses())
		if !errors.As(err, new(depot.UnreachableError)) {
			return err
		}
		if !logged {
			s.log.Warn("cannot fetch a blob; will keep trying", "sha256", digest, "error", err)
		}
		if !wait.Sleep(ctx, fetchRetry) {
			return err
		}
	}
}

func describeBlob(p *topov1.Program, digest string) string {
	for _, f := range p.GetFiles() {
		if f.GetSha256() == digest {
			return "the file " + f.GetPath()
		}
	}
	return "the binary"
}
