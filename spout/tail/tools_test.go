package tail

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// These do to a rig's files what rotators, compressors and editors do.

func pack(tb testing.TB, extension, text string) string {
	tb.Helper()
	var (
		archive bytes.Buffer
		w       io.Writer
		closer  io.Closer
		err     error
	)
	switch extension {
	case ".gz":
		gz := gzip.NewWriter(&archive)
		w, closer = gz, gz
	case ".zst":
		var zst *zstd.Encoder
		zst, err = zstd.NewWriter(&archive, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
		w, closer = zst, zst
	case ".xz":
		var x *xz.Writer
		x, err = xz.NewWriter(&archive)
		w, closer = x, x
	case ".zip":
		z := zip.NewWriter(&archive)
		w, err = z.Create("member")
		closer = z
	}
	if err == nil {
		_, err = io.WriteString(w, text)
		err = errors.Join(err, closer.Close())
	}
	if err != nil {
		tb.Fatal(err)
	}
	return archive.String()
}

// compress replaces a file with an archive, as gzip does.
func (r *rig) compress(name, archive string) {
	r.Helper()
	r.put(archive, pack(r, filepath.Ext(archive), r.text(name)))
	r.keepTime(name, archive)
	r.remove(name)
}

// put writes a file in place, at the rig's time.
func (r *rig) put(name, text string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	r.must(os.WriteFile(r.path(name), []byte(text), 0o644))
	r.touch(name)
}

// touch gives a file the rig's time, which it moves on.
func (r *rig) touch(name string) {
	r.Helper()
	r.must(os.Chtimes(r.path(name), time.Time{}, r.now()))
	r.skipped += time.Microsecond
}

func (r *rig) keepTime(from, to string) {
	r.Helper()
	info, err := os.Stat(r.path(from))
	r.must(err)
	r.must(os.Chtimes(r.path(to), time.Time{}, info.ModTime()))
}

// text returns what a file holds, unpacked.
func (r *rig) text(name string) string {
	r.Helper()
	o, err := open(r.path(name), r.inode(name).number)
	r.must(err)
	defer o.close()
	text, err := io.ReadAll(io.NewSectionReader(o, 0, 1<<30))
	r.must(err)
	return string(text)
}

func (r *rig) inventory() []File {
	r.Helper()
	files, _, err := Inventory(context.Background(), r.cfg, r.state)
	r.must(err)
	return files
}
