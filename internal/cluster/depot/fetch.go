package depot

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/storage/blob"
	"github.com/topo/topo/internal/storage/disk"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// stallTimeout is how long a nimbus may send nothing before the next is tried.
const stallTimeout = 10 * time.Second

// Fetch makes sure that the blob is present and intact, and claims it. If there is no good local copy, it downloads the
// blob from one of the nimbuses. Concurrent callers share one download.
func (d *Depot) Fetch(ctx context.Context, digest string, nimbuses []string) error {
	for {
		shared := d.fetches.DoChan(digest, func() (any, error) { return nil, d.fetch(ctx, digest, nimbuses) })
		select {
		case <-ctx.Done():
			return ctx.Err()
		case result := <-shared:
			if !errors.Is(result.Err, errAbandoned) {
				return result.Err
			}
		}
	}
}

// UnreachableError is the error of a fetch in which some nimbus could not be reached, so a retry may succeed.
type UnreachableError string

// Error says how each nimbus failed.
func (e UnreachableError) Error() string { return string(e) }

// errAbandoned tells the callers that share a download that the caller who started it has given up, so they must start
// another.
var errAbandoned = errors.New("the download was abandoned")

func (d *Depot) fetch(ctx context.Context, digest string, nimbuses []string) error {
	if has, err := d.Claim(digest); has || err != nil {
		return err
	}
	err := DownloadFromAny(ctx, nimbuses, d.dial, digest, d.Store)
	if err != nil && ctx.Err() != nil {
		return errAbandoned
	}
	return err
}

// DownloadFromAny copies a blob into a store. It tries the nimbuses at the addresses in random order, to spread the load.
func DownloadFromAny(ctx context.Context, nimbuses []string, dial Dial, digest string, into *blob.Store) error {
	if len(nimbuses) == 0 {
		return UnreachableError("there is no nimbus to fetch it from")
	}
	failures, silent := make([]string, len(nimbuses)), false
	for _, i := range rand.Perm(len(nimbuses)) {
		conn, err := dial(nimbuses[i])
		if err == nil {
			err = Download(ctx, topov1.NewNimbusClient(conn), digest, into)
			_ = conn.Close()
		}
		if err == nil || disk.IsFault(err) { // a download from another nimbus would fail on the same disk
			return err
		}
		failures[i] = fmt.Sprintf("from %s: %s", nimbuses[i], status.Convert(err).Message())
		silent = silent || status.Code(err) == codes.Unavailable
	}
	if silent {
		return UnreachableError(strings.Join(failures, "; "))
	}
	return errors.New(strings.Join(failures, "; "))
}

// Download copies a blob from a nimbus into a store, which verifies it.
func Download(ctx context.Context, from topov1.NimbusClient, digest string, into *blob.Store) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := status.Errorf(codes.Unavailable, "nimbus sent nothing for %v", stallTimeout)
	stall := time.AfterFunc(stallTimeout, func() { cancel(stalled) })
	defer stall.Stop()

	stream, err := from.Download(ctx, &topov1.DownloadRequest{Sha256: digest})
	if err == nil {
		err = into.Put(digest, blob.Receive(func() ([]byte, error) {
			stall.Reset(stallTimeout)
			resp, err := stream.Recv()
			stall.Stop() // a slow disk is not nimbus's fault
			if resp.GetSize() > 0 {
				err = into.CheckRoom(resp.GetSize())
			}
			return resp.GetData(), err
		}))
	}
	switch {
	case errors.Is(err, blob.ErrCorrupt):
		return errors.New("nimbus's copy does not match its SHA-256: `topo upgrade` with the same binary and files fixes it")
	case err != nil && errors.Is(context.Cause(ctx), stalled):
		return stalled
	default:
		return err
	}
}
