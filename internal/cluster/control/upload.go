package control

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// deliverTimeout bounds a call that waits while the nimbuses copy a program among themselves.
const deliverTimeout = 10 * time.Minute

// Upload holds a program's binary and files, for nimbus to be sent the ones that it lacks.
type Upload struct {
	Blobs *blob.Store
	// Progress, if not nil, is called with the number of bytes to upload. The writer that it returns gets a copy of
	// them.
	Progress func(total int64) io.Writer
}

// deliver makes a call for which nimbus needs the program's blobs. It makes a dry run to learn which blobs are missing,
// uploads those, and then makes the real call. It starts again if a change of leader loses the upload. On failure,
// inDoubt reports whether the call may have taken effect.
func (c *Client) deliver(ctx context.Context, u Upload,
	call func(ctx context.Context, dryRun bool) (missing []string, err error),
) (inDoubt bool, err error) {
	bounded := func(dryRun bool) ([]string, error) {
		ctx, cancel := context.WithTimeout(ctx, deliverTimeout)
		defer cancel()
		return call(ctx, dryRun)
	}
	for range maxAttempts {
		var missing []string
		if missing, err = bounded(true); err != nil {
			break
		}
		if err = c.upload(ctx, u, missing); status.Code(err) == codes.Unavailable {
			continue
		}
		if err != nil {
			break
		}
		if _, err = bounded(false); !lacksBlob(err) {
			return err != nil && !refused(err), c.explain(err)
		}
	}
	return false, c.explain(err)
}

// refused reports whether nimbus has answered a call by declining it.
func refused(err error) bool {
	return slices.Contains([]codes.Code{
		codes.InvalidArgument, codes.FailedPrecondition, codes.AlreadyExists, codes.NotFound, codes.PermissionDenied,
	}, status.Code(err))
}

func lacksBlob(err error) bool {
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		_, ok := detail.(*privatepb.ReplicateRequest)
		return ok
	})
}

func (c *Client) upload(ctx context.Context, u Upload, digests []string) error {
	if len(digests) == 0 {
		return nil
	}
	var total int64
	sizes := make([]int64, len(digests))
	for i, digest := range digests {
		var err error
		if sizes[i], err = u.Blobs.Size(digest); err != nil {
			return err
		}
		total += sizes[i]
	}
	progress := io.Discard
	if u.Progress != nil {
		progress = u.Progress(total)
	}
	for i, digest := range digests {
		if err := c.uploadBlob(ctx, u.Blobs, &topov1.UploadRequest{Sha256: digest, Size: sizes[i]}, progress); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) uploadBlob(ctx context.Context, from *blob.Store, head *topov1.UploadRequest, progress io.Writer) error {
	f, err := from.Open(head.GetSha256())
	if err != nil {
		return err
	}
	defer f.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.api.Upload(ctx)
	if err != nil {
		return err
	}
	if err = stream.Send(head); err == nil {
		err = blob.Send(io.TeeReader(f, progress), func(chunk []byte) error {
			return stream.Send(&topov1.UploadRequest{Data: chunk})
		})
	}
	if err == nil || errors.Is(err, io.EOF) { // the reason for an EOF comes with the reply
		_, err = stream.CloseAndRecv()
	}
	return err
}
