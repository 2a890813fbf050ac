package tail

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
)

// The follower keeps a checksum of each of a file's latest records, so that after an edit it can tell which records are
// unchanged. Each origin has a checksum file of pairs: an offset and an XXH64, each in eight little-endian bytes. This
// is a stored format. The files are not synced, since losing one only means that an edited file is read whole.

const (
	checksumBytes = 16
	// maxChecksumBytes is the size at which a checksum file is renamed to *.old, and a new one is started.
	maxChecksumBytes = 2 << 20
)

// fromStart is a marker among the checksums of a file that was read from its start. Without the marker, the file's
// earliest records have no checksums.
var fromStart = Record{Offset: -1}

func appendChecksum(sums []byte, record *Record) []byte {
	sums = binary.LittleEndian.AppendUint64(sums, uint64(record.Offset))
	return binary.LittleEndian.AppendUint64(sums, xxhash.Sum64(record.Raw))
}

func (s *store) checksumPath(origin uint64) string {
	return filepath.Join(filepath.Dir(s.path), "checksums", fmt.Sprintf("%016x", origin))
}

// checksumSuffixes complete the paths of an origin's two checksum files, the older first. Either file may be absent.
var checksumSuffixes = []string{".old", ""}

// noteChecksums keeps the checksums of records that have just been read, until the next save. It saves them early if
// there are many, so that reading a backlog takes little memory.
func (r *follower) noteChecksums(f *file, records []Record) {
	const many = 256 << 10
	if f.Packed == 0 {
		for i := range records {
			f.checksums = appendChecksum(f.checksums, &records[i])
		}
	}
	if sums := f.checksums; len(sums) >= many {
		f.checksums = latestChecksums(sums)
		_ = r.saveChecksums(f) // checksums are optional
		f.checksums = sums[:0]
	}
}

// latestChecksums bounds the memory of sums by dropping the oldest checksums.
func latestChecksums(sums []byte) []byte {
	if len(sums) > 2*maxChecksumBytes {
		return append(sums[:0], sums[len(sums)-maxChecksumBytes:]...)
	}
	return sums
}

// checksumsOf reads a range of f and returns the checksums of its records. It returns nil if reading fails. The only
// consequence is that those records are emitted again after an edit.
func (r *follower) checksumsOf(f *file, within Range) (sums []byte) {
	err := r.withOpen(f, func(o *openFile) error {
		for record, err := range Records(io.NewSectionReader(o, within.From, within.To-within.From), r.cfg) {
			if err != nil {
				return err
			}
			record.Offset += within.From
			sums = latestChecksums(appendChecksum(sums, &record))
		}
		return f.verify(o)
	})
	if err != nil {
		return nil
	}
	return sums
}

// seedChecksums computes checksums for the last records before f's offset, if f has none. That is the case if f was
// read by a release that kept no checksums, or if its start was skipped.
func (r *follower) seedChecksums(f *file) {
	const seedBytes = 1 << 20
	if f.seeded || f.err != nil || !r.store.lock.Locked() { // an inventory writes nothing
		return
	}
	f.seeded = true
	if f.Offset == 0 || len(f.checksums) > 0 || f.isClosed() || f.onlyRepeats() {
		return
	}
	if _, err := os.Stat(r.store.checksumPath(f.Origin)); err == nil {
		return
	}
	from := max(0, f.Offset-seedBytes) &^ 1 // UTF-16 is read in pairs
	if f.checksums = r.checksumsOf(f, Range{from, f.Offset}); from == 0 && f.checksums != nil {
		f.checksums = appendChecksum(f.checksums, &fromStart)
	}
	_ = r.saveChecksums(f) // checksums are optional
}

// saveChecksums appends f's unsaved checksums to its checksum file.
func (r *follower) saveChecksums(f *file) error {
	sums, path := f.checksums, r.store.checksumPath(f.Origin)
	f.checksums = nil
	if len(sums) == 0 {
		return nil
	}
	err := os.Mkdir(filepath.Dir(path), 0o700)
	if err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	// Also start a new file after a write that a full disk cut short, which would misalign all later pairs.
	if info, err := os.Stat(path); err == nil && (info.Size() >= maxChecksumBytes || info.Size()%checksumBytes != 0) {
		if err := os.Rename(path, path+".old"); err != nil {
			return err
		}
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(sums)
	return errors.Join(err, out.Close())
}

// loadChecksums returns all checksums of f, keyed by the offsets of their records.
func (r *follower) loadChecksums(f *file) map[int64]uint64 {
	byOffset := map[int64]uint64{}
	for _, suffix := range checksumSuffixes {
		sums, _ := os.ReadFile(r.store.checksumPath(f.Origin) + suffix)
		decodeChecksums(sums, byOffset)
	}
	decodeChecksums(f.checksums, byOffset)
	return byOffset
}

func decodeChecksums(sums []byte, byOffset map[int64]uint64) {
	for ; len(sums) >= checksumBytes; sums = sums[checksumBytes:] {
		byOffset[int64(binary.LittleEndian.Uint64(sums))] = binary.LittleEndian.Uint64(sums[8:])
	}
}

func (r *follower) dropChecksums(f *file) {
	f.checksums = nil
	if r.store.lock.Locked() { // an inventory writes nothing
		_ = os.Remove(r.store.checksumPath(f.Origin)) // either may be absent
		_ = os.Remove(r.store.checksumPath(f.Origin) + ".old")
	}
}

// takeChecksums moves an origin's checksum files here from another spout's folder.
func (s *store) takeChecksums(from *store, origin uint64) {
	if !s.lock.Locked() {
		return
	}
	_ = os.Mkdir(filepath.Dir(s.checksumPath(origin)), 0o700) // it may exist
	for _, suffix := range checksumSuffixes {
		_ = os.Rename(from.checksumPath(origin)+suffix, s.checksumPath(origin)+suffix)
	}
}
