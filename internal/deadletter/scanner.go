package deadletter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/topo/topo/internal/encoding/stored"
)

// A DamageError reports a range of a segment that holds no readable letter.
type DamageError struct {
	Path           string
	Offset, Length int64
}

// Error names the file and the range.
func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: skipped %d bytes", e.Path, e.Offset, e.Length)
}

// errEnd marks the end of a segment. io.EOF would be ambiguous, since the error for an undecodable letter may wrap it.
var errEnd = errors.New("end of segment")

var errErased = errors.New("a purged letter")

const (
	searchBytes = 64 << 10
	aheadBytes  = 16 << 10
)

// A scanner reads the letters that one segment had when it was opened.
type scanner struct {
	content      io.ReaderAt
	path         string
	marker       marker
	offset, size int64
	err          error // the first failure to read, which ends the segment

	payload []byte // the stored form of the letter that next returned last
	ahead   []byte // the read-ahead buffer, which starts at the offset aheadAt
	aheadAt int64
}

func openScanner(dir string, name segmentName) (*scanner, error) {
	path := name.path(dir)
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &scanner{content: file, path: path, marker: name.marker, size: info.Size()}, nil
}

func (s *scanner) close() {
	if file, ok := s.content.(io.Closer); ok {
		_ = file.Close() // it was only read
	}
}

// all yields the remaining results of next, up to the end of the segment.
func (s *scanner) all(yield func(Letter, error) bool) {
	for {
		l, err := s.next()
		if errors.Is(err, errEnd) || !yield(l, err) {
			return
		}
	}
}

// next returns the next letter, or an error for a range that it had to skip, or errEnd. Every call moves forward.
func (s *scanner) next() (Letter, error) {
	l, err := s.scan()
	for errors.Is(err, errErased) {
		l, err = s.scan()
	}
	if s.err != nil {
		err = fmt.Errorf("skipped the rest of a segment, near offset %d: %w", s.offset, s.err)
		s.offset, s.err = s.size, nil
		return Letter{}, err
	}
	return l, err
}

func (s *scanner) scan() (Letter, error) {
	if s.offset == 0 && s.size > 0 {
		if err := s.checkHeader(); err != nil {
			return Letter{}, err
		}
	}
	if s.offset >= s.size {
		return Letter{}, errEnd
	}
	start := s.offset
	frame := s.read(start, int64(frameBytes))
	length, sum, ok := parseFrame(frame, s.marker)
	if !ok {
		return Letter{}, s.skip(len(frame) < frameBytes)
	}
	payload := s.read(start+int64(frameBytes), length)
	if cut := int64(len(payload)) < length; cut || checksum(payload) != sum {
		return Letter{}, s.skip(cut)
	}
	s.offset += int64(frameBytes) + length
	if isErased(payload) {
		return Letter{}, errErased
	}
	s.payload = payload
	var l Letter
	if err := stored.Unmarshal(payload, &l); err != nil {
		return Letter{}, fmt.Errorf("%s at offset %d: %w", s.path, start, err)
	}
	return l, nil
}

func (s *scanner) checkHeader() error {
	b := s.read(0, int64(headerBytes))
	v, ok := parseHeader(b)
	switch {
	case !ok:
		return s.skip(len(b) < headerBytes)
	case v > version:
		s.offset = s.size
		return fmt.Errorf("%s was %w", s.path, stored.Newer(int(v), version))
	}
	s.offset = int64(headerBytes)
	return nil
}

// skip moves from an unreadable record to the next marker. cut says that the file ended within that record.
//
// A tail that is cut short, or is all zeros, belongs to an Append that is still in progress or was stopped by a crash.
// Its letters were never reported as stored, so it does not count as damage.
func (s *scanner) skip(cut bool) error {
	start := s.offset
	zeros := true
	s.offset = s.size
	for at := start; at < s.size && s.err == nil; at += searchBytes {
		// Windows overlap, for a marker that straddles two, and the search starts one byte in, to make progress.
		window := s.read(at, searchBytes+int64(len(s.marker)))
		if i := bytes.Index(window[min(1, len(window)):], s.marker[:]); i >= 0 {
			s.offset = at + 1 + int64(i)
			break
		}
		zeros = zeros && len(bytes.TrimLeft(window, "\x00")) == 0
	}
	if s.offset == s.size && (cut || zeros) {
		return errEnd
	}
	return &DamageError{Path: s.path, Offset: start, Length: s.offset - start}
}

// read returns n bytes from offset, or as many as there are. It reads ahead, so that small letters share a system call.
func (s *scanner) read(offset, n int64) []byte {
	n = min(n, s.size-offset)
	if offset < s.aheadAt || offset+n > s.aheadAt+int64(len(s.ahead)) {
		b := make([]byte, min(max(n, aheadBytes), s.size-offset))
		got, err := s.content.ReadAt(b, offset)
		if err != nil && !errors.Is(err, io.EOF) && int64(got) < n && s.err == nil {
			s.err = err
		}
		s.ahead, s.aheadAt = b[:got], offset
	}
	rest := s.ahead[offset-s.aheadAt:]
	return rest[:min(n, int64(len(rest)))]
}
