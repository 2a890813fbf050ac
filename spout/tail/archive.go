package tail

import (
	"archive/zip"
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// An archive is a compressed file. The follower identifies it by its uncompressed bytes, and counts offsets in them.

// archiveExtensions are the extensions of compressed files. An lz4 file cannot be read, and is reported as a problem.
var archiveExtensions = []string{".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4", ".zip"}

// plainName returns the name that a file had before it was compressed.
func plainName(name string) string {
	if extension := filepath.Ext(name); slices.Contains(archiveExtensions, strings.ToLower(extension)) {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

func isArchiveName(name string) bool { return plainName(name) != name }

var (
	errBadArchive = errors.New("it cannot be unpacked to its end, so it is damaged or is still being compressed")
	errBundle     = fmt.Errorf("it holds other files, and %w", errCompressed)
)

// badArchive keeps only the text of the cause, so that callers do not mistake a wrapped io.EOF for the end of the file.
func badArchive(cause error) error { return fmt.Errorf("%w (%s)", errBadArchive, cause.Error()) }

// maxZstdWindow is the largest window that the zstd command accepts by default.
const maxZstdWindow = 128 << 20

// An unpacker reads an archive at any offset. Sequential reads are fast, and so are reads of the head and the tail that
// a fingerprint needs. Any other read unpacks the file from its start again.
type unpacker struct {
	file   *os.File
	decode func(io.Reader) (io.ReadCloser, error)

	stream io.ReadCloser // nil until it is needed, and after an error
	offset int64         // of the stream's next byte
	ended  bool          // the stream has no next byte
	recent []byte        // up to tailBytes before offset
	head   []byte        // up to headBytes from the start
}

// newUnpacker returns nil if the file is not an archive.
func newUnpacker(file *os.File) *unpacker {
	var start [10]byte
	n, _ := file.ReadAt(start[:], 0) // an error will recur at the next read
	u := &unpacker{file: file}
	switch magic := string(start[:n]); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		u.decode = func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }
	case strings.HasPrefix(magic, "\x28\xb5\x2f\xfd"), strings.HasPrefix(magic, "\x50\x2a\x4d\x18"): // the second is pzstd's
		u.decode = decodeZstd
	case strings.HasPrefix(magic, "BZh") && strings.HasSuffix(magic, "1AY&SY"):
		u.decode = func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }
	case strings.HasPrefix(magic, "\xfd7zXZ\x00"):
		u.decode = decodeXZ
	case strings.HasPrefix(magic, "PK\x03\x04"):
		u.decode = func(io.Reader) (io.ReadCloser, error) { return decodeZip(file) }
	case n > 0 && n < len(start) && isArchiveName(file.Name()): // too little is written to tell its kind
		u.decode = func(io.Reader) (io.ReadCloser, error) { return nil, io.ErrUnexpectedEOF }
	default:
		return nil
	}
	return u
}

func decodeZstd(r io.Reader) (io.ReadCloser, error) {
	d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return nil, err
	}
	return d.IOReadCloser(), nil
}

func decodeXZ(r io.Reader) (io.ReadCloser, error) {
	d, err := xz.NewReader(r)
	return io.NopCloser(d), err
}

// decodeZip reads a zip file with one member, as Logback and Log4j write them.
func decodeZip(file *os.File) (io.ReadCloser, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	members, err := zip.NewReader(file, info.Size())
	if err != nil {
		return nil, err
	}
	if len(members.File) != 1 {
		return nil, errBundle
	}
	return members.File[0].Open()
}

// Read implements io.Reader, and keeps head and recent up to date.
func (u *unpacker) Read(p []byte) (int, error) {
	if u.ended {
		return 0, io.EOF
	}
	if u.stream == nil {
		stream, err := u.decode(bufio.NewReaderSize(io.NewSectionReader(u.file, 0, math.MaxInt64), chunkBytes))
		if errors.Is(err, errBundle) {
			return 0, err
		} else if err != nil {
			return 0, badArchive(err)
		}
		u.stream = stream
	}
	n, err := u.stream.Read(p)
	if u.offset <= int64(len(u.head)) && len(u.head) < headBytes {
		u.head = append(u.head[:u.offset], p[:min(int64(n), headBytes-u.offset)]...)
	}
	u.offset += int64(n)
	u.recent = append(u.recent, p[max(0, n-tailBytes):n]...)
	u.recent = u.recent[max(0, len(u.recent)-tailBytes):]
	if u.ended = errors.Is(err, io.EOF); err != nil && !u.ended {
		u.rewind()
		err = badArchive(err)
	}
	return n, err
}

// ReadAt implements io.ReaderAt.
func (u *unpacker) ReadAt(p []byte, offset int64) (n int, err error) {
	switch back := u.offset - offset; {
	case len(p) == 0:
		return 0, nil
	case offset+int64(len(p)) <= int64(len(u.head)):
		return copy(p, u.head[offset:]), nil
	case back > int64(len(u.recent)):
		u.rewind()
	case back > 0:
		n = copy(p, u.recent[len(u.recent)-int(back):])
	}
	if offset > u.offset {
		_, err = io.CopyN(io.Discard, u, offset-u.offset)
	}
	for n < len(p) && err == nil {
		var more int
		more, err = u.Read(p[n:])
		n += more
	}
	if n == len(p) {
		return n, nil
	}
	return n, err
}

// size returns the uncompressed size. It unpacks the rest of the archive, which also verifies its checksum.
func (u *unpacker) size() (int64, error) {
	err := u.drain(func() bool { return false })
	return u.offset, err
}

// drain unpacks the rest of the archive. It returns errMoved as soon as stopped returns true.
func (u *unpacker) drain(stopped func() bool) error {
	for !stopped() {
		if _, err := io.CopyN(io.Discard, u, 16*chunkBytes); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errMoved
}

// rewind goes back to the start, and frees the memory of the stream.
func (u *unpacker) rewind() {
	if u.stream != nil {
		_ = u.stream.Close() // Read has already returned any error
	}
	u.stream, u.offset, u.ended, u.recent = nil, 0, false, nil
}

func isTar(head []byte) bool {
	return len(head) > 262 && string(head[257:262]) == "ustar" && head[99] == 0
}
