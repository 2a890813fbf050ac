package tail

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// This file implements Config.LookBack. Rotation can fall within a record, or within a line, so the first records of a
// file may continue the last record of the file before it. They are emitted as usual, and also given that record's text.

// lookBackBytes is how much is read on each side of a rotation.
const lookBackBytes = 16 << 10

// lookBack sets Before in the records of f, until one of them is certain to be followed by a whole record.
func (r *follower) lookBack(f *file, lines []Record) {
	for i := 0; r.cfg.LookBack && i < len(lines) && !f.lookedBack; i++ {
		line, starts := &lines[i], r.cfg.StartsRecord
		first, _, _ := bytes.Cut([]byte(line.Text), []byte("\n"))
		f.lookedBack = starts == nil || r.cfg.NewFramer != nil || starts(first)

		lead, ok := f.leadTo(line.Offset)
		if !ok {
			f.lookedBack = true
			return
		}
		if s, end := r.endOfPrevious(f); s != nil {
			line.Before = s.textBefore(end, lead, line.Raw)
			continue
		}
		if !f.lookedBack && !Java(first) {
			line.Before = new(string)
		}
		f.lookedBack = true
	}
}

// leadTo returns the bytes of f before an offset, without a hole at its start, or none if they cannot be read. It
// returns false if the offset is far from the start.
func (f *file) leadTo(offset int64) ([]byte, bool) {
	if offset == 0 || f.Packed > 0 && offset > lookBackBytes {
		return nil, offset == 0
	}
	o, err := open(f.Path, f.Inode)
	if err != nil {
		return nil, offset <= lookBackBytes
	}
	defer o.close()
	lead := make([]byte, min(offset, lookBackBytes))
	_, _ = o.ReadAt(lead, offset-int64(len(lead))) // what is not read looks like a hole
	if lead[0] == 0 && len(f.splitter.lf) == 1 {
		return bytes.TrimLeft(lead, "\x00"), true
	}
	return lead, offset <= lookBackBytes
}

// textBefore feeds the end of one file, and the next file up to the end of a record. If that record began in the first
// file, it returns the text from there up to raw.
func (s *splitter) textBefore(end, lead, raw []byte) *string {
	from, before := s.offset, slices.Concat(end, lead)
	records := s.flush(s.feed(s.feed(nil, before), raw))
	if len(records) == 0 || records[len(records)-1].Start >= from+int64(len(end)) {
		return nil
	}
	return new(string(validText(s.decode(before[max(0, records[len(records)-1].Start-from):]))))
}

// endOfPrevious returns the last bytes of the file before f, and a splitter that is ready for them. The splitter is nil
// if there is no such file, or if it cannot be read.
func (r *follower) endOfPrevious(f *file) (s *splitter, end []byte) {
	previous := r.previous(f)
	if previous != nil && previous.readable() && !previous.Truncated {
		if s, end, err := r.readEnd(previous); err == nil {
			return s, end
		}
	}
	if end = r.lostEnds[f.Name]; previous != nil && len(previous.heldBytes()) > 0 {
		end = previous.heldBytes()
	}
	if len(end) == 0 {
		return nil, nil
	}
	return f.splitter.split(0), end
}

// readEnd opens the file anew, since the follower may be partway through unpacking it.
func (r *follower) readEnd(f *file) (*splitter, []byte, error) {
	o, err := open(f.Path, f.Inode)
	if err != nil {
		return nil, nil, err
	}
	defer o.close()
	from := max(0, f.Content.Size-lookBackBytes) &^ 1 // UTF-16 is read in pairs
	s, _, err := r.dialect.splitFile(o, from)
	if err != nil {
		return nil, nil, err
	}
	end, err := io.ReadAll(io.NewSectionReader(o, from, f.Content.Size-from))
	return s, end, err
}

// heldBytes returns the end of the record in progress.
func (f *file) heldBytes() []byte {
	if f.splitter == nil {
		return nil
	}
	return f.splitter.buffer[max(0, len(f.splitter.buffer)-lookBackBytes)&^1:]
}

// noteLostEnd keeps the last bytes of a file that is gone, for the next file of that name.
func (r *follower) noteLostEnd(f *file, end []byte) {
	if !r.cfg.LookBack || f.Lost {
		return
	}
	if r.lostEnds == nil || len(r.lostEnds) >= maxHistory {
		r.lostEnds = map[string][]byte{}
	}
	r.lostEnds[f.Name] = bytes.Clone(end)
}

// previous returns the newest of the earlier periods of f's log, or nil.
func (r *follower) previous(f *file) (newest *file) {
	name := plainName(f.Name)
	stem, base := strings.TrimSuffix(name, filepath.Ext(name)), filepath.Base(name)
	periodic, own := endsInSerial(base) || isDate(base), shape(name)
	for _, g := range r.files {
		if g == f || g.ignored || g.Modified.After(f.Modified) || newest != nil && !g.Modified.After(newest.Modified) ||
			g.Modified.Equal(f.Modified) && g.Seen.After(f.Seen) {
			continue
		}
		if strings.HasPrefix(g.Name, stem) && (g.Name == f.Name || f.isNamedAfter(g.Name) && !isBackupName(g.Name)) ||
			periodic && filepath.Dir(g.Name) == filepath.Dir(name) && shape(plainName(g.Name)) == own {
			newest = g
		}
	}
	return newest
}
