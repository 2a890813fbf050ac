package deadletter

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/topo/topo/internal/encoding/stored"
)

const (
	suffix  = ".letters"
	magic   = "TOPODEAD"
	version = 1

	headerBytes = len(magic) + 4 + 4        // magic, version, checksum of both
	frameBytes  = len(marker{}) + 4 + 4 + 4 // marker, length, checksum of the letter, checksum of those three
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// seal appends the checksum of b[from:].
func seal(b []byte, from int) []byte {
	return binary.BigEndian.AppendUint32(b, checksum(b[from:]))
}

// sealed reports whether b ends with the checksum of the rest.
func sealed(b []byte) bool {
	n := len(b) - 4
	return binary.BigEndian.Uint32(b[n:]) == checksum(b[:n])
}

// A marker identifies a Writer and starts each of its records, so that a reader can find the next record after damage.
// The marker is random, so that no tuple can be mistaken for a record, even a tuple that holds a copy of another
// segment. It is also in the file's name, where damage to the content cannot lose it.
type marker [8]byte

// A segmentName is the content of a segment's file name. Names sort by start, then in each Writer's order.
type segmentName struct {
	start  int64 // the Unix time of the first letter, in nanoseconds
	marker marker
	serial uint32
}

func (n segmentName) String() string {
	return fmt.Sprintf("%019d-%x-%08x%s", n.start, n.marker, n.serial, suffix)
}

func (n segmentName) path(dir string) string { return filepath.Join(dir, n.String()) }

var namePattern = regexp.MustCompile(`^([0-9]{19})-([0-9a-f]{16})-([0-9a-f]{8})\.letters$`)

func parseName(s string) (n segmentName, ok bool) {
	m := namePattern.FindStringSubmatch(s)
	if m == nil {
		return n, false
	}
	start, err := strconv.ParseInt(m[1], 10, 64)
	// The pattern guarantees that the serial and the marker parse.
	serial, _ := strconv.ParseUint(m[3], 16, 32)
	id, _ := hex.DecodeString(m[2])
	return segmentName{start, marker(id), uint32(serial)}, err == nil
}

func header() []byte {
	return seal(binary.BigEndian.AppendUint32([]byte(magic), version), 0)
}

func parseHeader(b []byte) (version uint32, ok bool) {
	if len(b) < headerBytes || string(b[:len(magic)]) != magic || !sealed(b) {
		return 0, false
	}
	return binary.BigEndian.Uint32(b[len(magic):]), true
}

func appendRecord(dst []byte, m marker, l *Letter) ([]byte, error) {
	payload, err := stored.Marshal(l)
	if err != nil {
		return nil, err
	}
	return appendPayload(dst, m, payload), nil
}

func appendPayload(dst []byte, m marker, payload []byte) []byte {
	start := len(dst)
	dst = append(dst, m[:]...)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(payload)))
	dst = binary.BigEndian.AppendUint32(dst, checksum(payload))
	return append(seal(dst, start), payload...)
}

// parseFrame decodes the frame b that starts a record, and returns the length and checksum of the letter that follows.
func parseFrame(b []byte, m marker) (length int64, sum uint32, ok bool) {
	if len(b) < frameBytes || marker(b) != m || !sealed(b) {
		return 0, 0, false
	}
	return int64(binary.BigEndian.Uint32(b[len(m):])), binary.BigEndian.Uint32(b[len(m)+4:]), true
}
