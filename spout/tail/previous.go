package tail

import (
	"bytes"
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// This file implements Config.LookBack. A writer can pause within a record, and rotation can fall within a record or a
// line. What follows is emitted as usual, and is also given the earlier text of its record. If that text exists but
// cannot be had, Before is empty. It is never left nil for that reason.

const (
	// lookBackBytes is how much is read on each side of a rotation, and before a later part.
	lookBackBytes = 16 << 10
	// previousWait is how long a new file waits for the copy of the file before it. The copy exists by then, so only a
	// scan that raced with the rotator misses it. A longer wait would starve a log that is often truncated with no copy.
	previousWait = 500 * time.Millisecond
)

// awaitsPrevious reports whether f must not be read yet, because the file before it is being searched for.
func (r *follower) awaitsPrevious(f *file) bool {
	if !r.cfg.LookBack || !r.mustScan || f.splitter != nil || r.now().Sub(f.admitted) >= previousWait {
		return false
	}
	previous := r.previous(f)
	return previous != nil && !previous.missing.IsZero() && !previous.Lost && !previous.Gone
}

// lookBack sets Before in the later parts among the lines, and in the first records of f until one of them is certain
// to be followed by a whole record.
func (r *follower) lookBack(f *file, lines []Record) {
	if !r.cfg.LookBack || len(lines) == 0 {
		return
	}
	for i := range lines {
		if line := &lines[i]; !f.lookedBack || line.Start < line.Offset && !line.Cut {
			line.Before = r.before(f, line)
		}
	}
	last := &lines[len(lines)-1]
	f.lastRecord = append(f.lastRecord[:0], lastBytes(last.Raw)...)
	if !last.Unfinished {
		f.lastRecord = append(f.lastRecord, f.splitter.lf...)
	}
}

// before returns the Before of a record of f.
func (r *follower) before(f *file, line *Record) *string {
	first, _, _ := bytes.Cut([]byte(cmp.Or(line.FirstLine, line.Text)), []byte("\n"))
	starts := r.cfg.StartsRecord == nil || r.cfg.NewFramer != nil || r.cfg.StartsRecord(first)
	lead, nearStart := f.leadTo(line.Offset)
	f.lookedBack = f.lookedBack || starts || !nearStart

	earlier := int(line.Offset - line.Start) // the length of the record's earlier parts
	if earlier > len(lead) {
		return new("")
	}
	if nearStart {
		s, end, known := r.endOfPrevious(f)
		if s != nil {
			if text := s.textBefore(end, lead, line.Raw); text != nil {
				return text
			}
		} else {
			f.lookedBack = true
			if !starts && !Java(first) || !known && len(lead) == earlier {
				return new("")
			}
		}
	}
	if earlier == 0 {
		return nil
	}
	return new(string(validText(f.splitter.decode(lead[len(lead)-earlier:]))))
}

// leadTo returns the last bytes of f before an offset, without a hole at its start, or none if they cannot be read. It
// also reports whether the offset is near the start.
func (f *file) leadTo(offset int64) (lead []byte, nearStart bool) {
	nearStart = offset <= lookBackBytes
	if offset == 0 || f.Packed > 0 && !nearStart {
		return nil, nearStart
	}
	lead = make([]byte, min(offset, lookBackBytes))
	err := f.reread(func(o *openFile) error {
		_, err := o.ReadAt(lead, offset-int64(len(lead)))
		return err
	})
	switch {
	case err != nil:
		return nil, nearStart
	case lead[0] == 0 && len(f.splitter.lf) == 1:
		return bytes.TrimLeft(lead, "\x00"), true
	}
	return lead, nearStart
}

// reread calls read with a descriptor of f, and then verifies that the bytes were those of f. It prefers the handle,
// which works even if f has just been renamed or deleted. An archive's handle may be partway through unpacking it.
func (f *file) reread(read func(*openFile) error) (err error) {
	o := f.handle
	if o == nil || f.Packed > 0 {
		o, err = open(f.Path, f.Inode)
		if err != nil {
			return err
		}
		defer o.close()
	}
	if err := read(o); err != nil {
		return err
	}
	return f.verify(o)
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
// if there are no such bytes. known is false if there are, but neither the disk nor memory has them.
func (r *follower) endOfPrevious(f *file) (s *splitter, end []byte, known bool) {
	previous := r.previous(f)
	if previous == nil {
		return nil, nil, true
	}
	if previous.readable() && !previous.Truncated {
		size := previous.Content.Size
		from := max(0, size-lookBackBytes) &^ 1 // UTF-16 is read in pairs
		end = make([]byte, size-from)
		err := previous.reread(func(o *openFile) (err error) {
			s, _, err = r.dialect.splitFile(o, from)
			if err == nil {
				_, err = o.ReadAt(end, from)
			}
			return err
		})
		if err == nil {
			return s, end, true
		}
	}
	if previous.unreadBytes() > 0 {
		return nil, nil, false
	}
	if end = previous.lastRecord; previous.splitter != nil {
		end = slices.Concat(end, lastBytes(previous.splitter.buffer))
	}
	if len(end) == 0 { // an earlier run has read all of it
		return nil, nil, true
	}
	return f.splitter.split(0), end, true
}

func lastBytes(b []byte) []byte { return b[max(0, len(b)-lookBackBytes)&^1:] }

// noteLostEnd keeps what endOfPrevious needs of a file that is gone, for the next file of that name.
func (r *follower) noteLostEnd(f *file) {
	if !r.cfg.LookBack || f.Lost || f.ignored {
		return
	}
	if r.lostEnds == nil || len(r.lostEnds) >= maxHistory {
		r.lostEnds = map[string]*file{}
	}
	if kept := r.lostEnds[f.Name]; kept == nil || !kept.Modified.After(f.Modified) {
		kept = &file{position: f.position, lastRecord: f.lastRecord}
		kept.Offset, kept.Gone = f.read(), true
		r.lostEnds[f.Name] = kept
	}
}

// previous returns the newest of the earlier periods of f's log, or nil.
func (r *follower) previous(f *file) (newest *file) {
	name := plainName(f.Name)
	stem, base := strings.TrimSuffix(name, filepath.Ext(name)), filepath.Base(name)
	periodic, own := endsInSerial(base) || isDate(base), shape(name)
	for _, g := range slices.AppendSeq(slices.Clip(r.files), maps.Values(r.lostEnds)) {
		later := g.Modified.After(f.Modified) || g.Modified.Equal(f.Modified) && g.Seen.After(f.Seen)
		if g.copied && g.Name == f.Name && !f.isClosed() { // an archive's time may be that of its compression
			later = false
		}
		if g.Origin == f.Origin || g.ignored || later || newest != nil && !g.Modified.After(newest.Modified) {
			continue
		}
		if strings.HasPrefix(g.Name, stem) && (g.Name == f.Name || f.isNamedAfter(g.Name) && !isBackupName(g.Name)) ||
			periodic && filepath.Dir(g.Name) == filepath.Dir(name) && shape(plainName(g.Name)) == own {
			newest = g
		}
	}
	return newest
}
