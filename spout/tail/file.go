package tail

import (
	"cmp"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"
)

// A file is a file's durable position plus the follower's in-memory state for it.
//
// Invariant: Offset <= read() <= segmentsEnd(). Each record between Offset and read() is acked, is in pending, or is
// still in the splitter.
type file struct {
	position

	// handle is set while the file is held open: from when it changes until it has been read and has stopped growing.
	handle  *openFile
	deleted time.Time // when the handle first showed that the file is deleted
	// missing is when the search began for the file or, if it is Truncated, for its copy.
	missing time.Time
	// err is the error of the last attempt to read the file.
	err error

	ignored bool // the configuration no longer selects it
	copied  bool // it is a rotated copy, and will not grow
	// mayVanish says that it was a live log in the last run, and that this run has not found it yet: see vanished.go.
	mayVanish bool

	reused     bool        // it is marked Truncated only because another file has reused its inode
	edited     bool        // an edited form of it has been found
	delaying   bool        // the edited form is postponed until this file is drained
	superseded bool        // the edited form has been admitted
	admitted   time.Time   // the start of the scan that first found it, if that was in this run
	relocated  time.Time   // when it was last found at another path
	rewrite    pendingCopy // the longer copy that is being written over it
	appended   appendedRange

	fromWindows bool   // it has a byte-order mark or CRLF
	holding     bool   // its last line is unfinished, and waits for its end
	checksums   []byte // for the records that were read since the last save
	lookedBack  bool   // no further record can continue one of the previous file
	lastRecord  []byte // with LookBack: the end of the last record that was read
	seeded      bool   // seedChecksums has run for it

	// changed is when the file was last seen to grow, by the local clock. The modification time cannot show how long
	// the file has been quiet, since a file server has a different clock.
	changed time.Time
	live    bool      // it has been written in this run
	latest  time.Time // the Time of the last segment that was added in this run
	bounded bool      // with StopAtEnd: the segment up to the file's current end has been added
	sealed  bool      // with StopAtEnd: the final segment has been added

	splitter *splitter // nil until it is first read
	next     int       // the index of the first segment that has not been read completely
	queued   bool
	pending  [][]mark // the marks of each batch that has an unacked record, in file order

	uncounted int64 // the number of records that have been read but are not in Count yet

	partition *partition // replaces pending in a topology with state
}

// A mark tracks whether one record has been acked.
type mark struct {
	offset int64
	number int64 // the file's Count when this is its first unacked record
	acked  atomic.Bool
}

// Receipt identifies an emitted record to the spout.
type Receipt struct {
	mark      *mark
	partition *partition // if mark is set, only the partition's name is used
	end       int64
}

// read returns the offset of the next byte to read.
func (f *file) read() int64 {
	if f.splitter == nil {
		return f.Offset
	}
	return f.splitter.offset
}

// resume returns the offset of the first byte that is not in an emitted record yet.
func (f *file) resume() int64 {
	if f.splitter == nil {
		return f.Offset
	}
	return f.splitter.resume()
}

// unread reports whether any segment has not been read yet.
func (f *file) unread() bool { return f.next < len(f.Segments) }

// unreadBytes returns how many of the file's bytes have not been read yet.
func (f *file) unreadBytes() int64 { return max(0, f.Content.Size-f.read()) }

// finished reports whether all known bytes of the file have been made into records.
func (f *file) finished() bool { return !f.unread() && f.resume() >= max(f.Content.Size, f.read()) }

// idle reports whether there is nothing to read until the file changes, or its unfinished last line is released.
func (f *file) idle() bool { return f.finished() || f.holding && !f.unread() && f.unreadBytes() == 0 }

func (f *file) readable() bool { return f.missing.IsZero() && !f.ignored && !f.Gone }

// looksLike reports whether info shows no write since the fingerprint was taken.
func (p *position) looksLike(info fs.FileInfo) bool {
	return cmp.Or(p.Packed, p.Content.Size) == info.Size() && p.Modified.Equal(info.ModTime())
}

// addSegment adds a segment that ends at upTo. It returns false, and adds nothing, if the segment would have no effect.
func (f *file) addSegment(now time.Time, upTo int64, end ending) bool {
	s := segment{End: max(upTo, f.segmentsEnd()), Time: f.Modified, Path: validPath(f.Name)}
	s.Closed, s.Paused = end == endsLine, end == endsRecord
	if end == continues && s.End == f.segmentsEnd() {
		return false
	}
	if s.Time.After(now) {
		s.Time = now.UTC()
	}
	s.Time = later(f.latest, s.Time) // records with no time of their own stay in order if the clock is set back
	f.Segments, f.latest = append(f.Segments, s), s.Time
	return true
}

// unacked reports whether any record that has been read was still unacked at the last advanceOffset.
func (f *file) unacked() bool {
	return len(f.pending) > 0 || f.partition != nil && f.Offset < f.partition.read
}

// track returns a batch of records that are about to be emitted, and starts to track their acks.
func (f *file) track(lines []Record) batch {
	if len(lines) == 0 {
		return batch{lines: lines}
	}
	if f.partition != nil {
		f.partition.read = lines[len(lines)-1].End
		return batch{lines: lines, partition: f.partition}
	}
	marks := make([]mark, len(lines))
	for i := range lines {
		marks[i].offset, marks[i].number = lines[i].Offset, f.Count+f.uncounted+int64(i)
	}
	f.uncounted += int64(len(lines))
	f.pending = append(f.pending, marks)
	return batch{lines: lines, marks: marks, partition: &partition{name: partitionName(f.Origin, "")}}
}

// advanceOffset moves Offset up to the first unacked record, and reports whether it moved.
func (f *file) advanceOffset() bool {
	for i, marks := range f.pending { // trim every batch, or one stuck record would retain all later marks
		for len(marks) > 0 && marks[0].acked.Load() {
			marks = marks[1:]
		}
		f.pending[i] = marks
	}
	f.pending = slices.DeleteFunc(f.pending, func(marks []mark) bool { return len(marks) == 0 })

	before, emitted := f.Offset, f.Count+f.uncounted
	f.Offset, f.Count = f.resume(), emitted
	if len(f.pending) > 0 {
		f.Offset, f.Count = f.pending[0][0].offset, f.pending[0][0].number
	} else if p := f.partition; p != nil {
		if acked := p.acked.Load(); acked < p.read {
			f.Offset = max(before, acked)
		}
	}
	f.uncounted = emitted - f.Count
	for f.next > 0 && f.Segments[0].End <= f.Offset {
		f.Segments, f.next = f.Segments[1:], f.next-1
	}
	// A line that grows without end, as a progress bar does, must not collect a segment for each write.
	if i, s := f.next-2, f.splitter; i > 0 && f.Segments[i-1].End > s.start && s.offset-s.start < int64(s.limit/2) &&
		!f.Segments[i].Closed && !f.Segments[i].Paused {
		f.Segments, f.next = slices.Delete(f.Segments, i, i+1), f.next-1
	}
	return f.Offset != before
}
