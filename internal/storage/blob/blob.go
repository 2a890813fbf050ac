// Package blob keeps binaries and files in a folder, each under the SHA-256 of its content.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/internal/storage/disk"
)

// MaxSize is the size of the largest blob, in bytes.
const MaxSize = 1 << 30

var (
	// ErrTooLarge is the error for a blob of more than MaxSize bytes.
	ErrTooLarge = errors.New("a binary or file may be at most 1 GiB")
	// ErrCorrupt is the error for content that does not have the digest that names it.
	ErrCorrupt = errors.New("the content does not match its SHA-256")
)

var digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// CheckDigest returns an error unless digest is a SHA-256 in lower-case hex, which is safe as a file's name.
func CheckDigest(digest string) error {
	if !digestForm.MatchString(digest) {
		return fmt.Errorf("%.80q is not a SHA-256 in lower-case hex", digest)
	}
	return nil
}

// Digest reads r to its end and returns its SHA-256 in hex.
func Digest(r io.Reader) (string, error) {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return "", err
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

// Store is a folder of blobs. It is safe for concurrent use within the one process that owns the folder.
type Store struct {
	dir, partial string
	maxSize      int64
}

// Open creates the folder if necessary, and discards what an earlier process left half written. On a full or read-only
// disk Open succeeds and only Put fails, so that a daemon can still start.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir, partial: filepath.Join(dir, "partial"), maxSize: MaxSize}
	err := errors.Join(os.RemoveAll(s.partial), os.MkdirAll(s.partial, 0o750))
	if err != nil && !disk.TakesNoWrites(err) {
		return nil, err
	}
	return s, nil
}

// CheckRoom returns a disk.NoRoomError if a blob of that size would fill the disk.
func (s *Store) CheckRoom(size int64) error { return disk.CheckRoom(s.dir, size) }

// Put stores the content of r, if it has the given digest. A blob appears whole and synced, or not at all.
func (s *Store) Put(digest string, r io.Reader) error {
	path, err := s.Path(digest)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.partial, 0o750); err != nil {
		return err
	}
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(s.partial), renameio.WithPermissions(0o555))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // the next Open removes a file that is left

	limited := &io.LimitedReader{R: r, N: s.maxSize + 1}
	switch got, err := Digest(io.TeeReader(limited, f)); {
	case err != nil:
		return err
	case limited.N == 0:
		return ErrTooLarge
	case got != digest:
		return ErrCorrupt
	}
	return f.CloseAtomicallyReplace()
}

// Path returns the path at which the blob is stored, if it exists. The file is read-only and executable.
func (s *Store) Path(digest string) (string, error) {
	if err := CheckDigest(digest); err != nil {
		return "", err
	}
	return filepath.Join(s.dir, digest), nil
}

// Open opens a blob without verifying it. If the blob is missing, the error matches fs.ErrNotExist.
func (s *Store) Open(digest string) (*os.File, error) {
	path, err := s.Path(digest)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Has reports whether the blob exists and is intact, for which it reads the whole blob. Put replaces a corrupt blob.
func (s *Store) Has(digest string) (bool, error) {
	f, err := s.Open(digest)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer f.Close()
	got, err := Digest(f)
	return got == digest, err
}

// Size returns a blob's length in bytes.
func (s *Store) Size(digest string) (int64, error) {
	path, err := s.Path(digest)
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// chunkSize is well under gRPC's limit for a message.
const chunkSize = 256 << 10

// Send reads r to its end and passes it to send in chunks, which send may keep.
func Send(r io.Reader, send func([]byte) error) error {
	for {
		chunk := make([]byte, chunkSize)
		n, err := r.Read(chunk)
		if n > 0 {
			if err := send(chunk[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// Receive returns a reader of the chunks that next returns. next ends the stream with io.EOF, or fails it with another
// error.
func Receive(next func() ([]byte, error)) io.Reader { return &chunkReader{next: next} }

type chunkReader struct {
	next func() ([]byte, error)
	rest []byte
}

func (r *chunkReader) Read(p []byte) (n int, err error) {
	for len(r.rest) == 0 {
		if r.rest, err = r.next(); err != nil {
			return 0, err
		}
	}
	n = copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
