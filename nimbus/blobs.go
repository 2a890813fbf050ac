package nimbus

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Upload implements topov1.NimbusServer.
func (s *server) Upload(stream topov1.Nimbus_UploadServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := blob.CheckDigest(first.GetSha256()); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if first.GetSize() > blob.MaxSize {
		return status.Error(codes.InvalidArgument, blob.ErrTooLarge.Error())
	}
	rest := blob.Receive(func() ([]byte, error) {
		req, err := stream.Recv()
		return req.GetData(), err
	})
	switch err := s.blobs.Put(first.GetSha256(), io.MultiReader(bytes.NewReader(first.GetData()), rest)); {
	case errors.Is(err, blob.ErrTooLarge), errors.Is(err, blob.ErrCorrupt):
		return status.Error(codes.InvalidArgument, err.Error())
	case err != nil:
		return status.Errorf(codes.Internal, "nimbus cannot store the upload: %v", err)
	}
	return stream.SendAndClose(&topov1.UploadResponse{})
}

// Download implements topov1.NimbusServer. The receiver verifies what it gets.
func (s *server) Download(req *topov1.DownloadRequest, stream topov1.Nimbus_DownloadServer) error {
	if err := blob.CheckDigest(req.GetSha256()); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	f, err := s.blobs.Open(req.GetSha256())
	if errors.Is(err, fs.ErrNotExist) {
		return advice.Statusf(codes.NotFound, "it is missing from nimbus's folder: %s with the same binary and files puts it back",
			advice.Command("upgrade"))
	}
	if err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	defer f.Close()
	size, _ := s.blobs.Size(req.GetSha256()) // 0 means unknown
	return blob.Send(f, func(chunk []byte) error {
		resp := &topov1.DownloadResponse{Data: chunk, Size: size}
		size = 0
		return stream.Send(resp)
	})
}

// missing returns the blobs of p that are absent or corrupt, so that submitting again fixes both. It claims the other
// blobs, so that they are not deleted while the missing blobs are uploaded.
func (s *server) missing(p *topov1.Program) (missing []string, _ error) {
	for _, digest := range program.Blobs(p) {
		has, err := s.blobs.Claim(digest)
		if err != nil {
			return nil, status.Errorf(codes.Internal, "nimbus cannot read its blobs: %v", err)
		}
		if !has {
			missing = append(missing, digest)
		}
	}
	return missing, nil
}
