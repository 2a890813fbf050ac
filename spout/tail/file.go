package tail

import (
	"cmp"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"
)

// A file is a position, and all that the follower knows of it beyond that.
//
// Always Offset <= read() <= noted(), and each record from Offset to read() is acked, in pending or in the splitter.
type file struct {
	position

	// handle is set while the file is held open: from when it changes until it has been read and has gone quiet.
	handle  *opened
	deleted time.Time // when the handle first showed that
	// missing is since when the file cannot be found, or its copy if it is Truncated.
	missing time.Time
	// err is why the file could not be read the last time.
	err error

	ignored bool // the configuration no longer selects it
	copied  bool // it is a copy, and so complete

	reused     bool      // it is Truncated only in that another file has got its inode
	edited     bool      // an edited form of it has been found
	delaying   bool      // which waits until it is drained
	superseded bool      // or has been admitted
	admitted   time.Time // the start of the scan that first found it, if that was in this run
	relocated  time.Time // when it was last found at another path
	rewrite    suspect   // the file that is being written over it
	appendix   appendix

	fromWindows bool   // it has a byte-order mark or CRLF
	holding     bool   // its last line is unfinished, and waits for its end
	checksums   []byte // of the records read since the last save
	seeded      bool   // seedChecksums has dealt with it

	// changed is when the file was last seen to grow, by our clock. Its own time of writing says nothing of how long it
	// has been quiet, since a file server has another clock.
	changed time.Time
	live    bool      // it has been written in this run
	latest  time.Time // of the last stretch noted in this run
	bounded bool      // with StopAtEnd: it has got the stretch up to its present end
	sealed  bool      // with StopAtEnd: it has got its last stretch

	splitter *splitter // nil until it is first read
	next     int       // the first of Stretches that has not been read through
	queued   bool
	pending  [][]mark // those of each turn that has an unacked record, in the file's order

	uncounted int64 // the records that have been read and are not in Count

	partition *partition // takes the place of pending in a topology with state
}

// A mark stands for a record that has been read.
type mark struct {
	offset int64
	number int64 // what the file's Count is while this is its first unacked record
	acked  atomic.Bool
}

// Receipt identifies an emitted record to the spout.
type Receipt struct {
	mark      *mark
	partition *partition // where there is a mark, it only has a name
	end       int64
}

// read returns the offset of the next byte to read.
func (f *file) read() int64 {
	if f.splitter == nil {
		return f.Offset
	}
	return f.splitter.offset
}

// resume returns the offset from which no record has been made yet.
func (f *file) resume() int64 {
	if f.splitter == nil {
		return f.Offset
	}
	return f.splitter.resume()
}

// unread reports whether some stretch has yet to be read.
func (f *file) unread() bool { return f.next < len(f.Stretches) }

// left returns how many of the file's bytes have yet to be read.
func (f *file) left() int64 { return max(0, f.Content.Size-f.read()) }

// finished reports whether all that the file is known to hold has been made into records.
func (f *file) finished() bool { return !f.unread() && f.resume() >= max(f.Content.Size, f.read()) }

// idle reports whether there is nothing to do until the file changes or is done.
func (f *file) idle() bool { return f.finished() || f.holding && !f.unread() && f.left() == 0 }

func (f *file) readable() bool { return f.missing.IsZero() && !f.ignored && !f.Buried }

// looksLike reports whether info shows no write since the fingerprint was taken.
func (p *position) looksLike(info fs.FileInfo) bool {
	return cmp.Or(p.Packed, p.Content.Size) == info.Size() && p.Modified.Equal(info.ModTime())
}

// note adds a stretch up to an offset, and reports whether that was news.
func (f *file) note(now time.Time, upTo int64, end ending) bool {
	s := stretch{End: max(upTo, f.noted()), Time: f.Modified, Path: validPath(f.Name)}
	s.Closed, s.Paused = end == endsLine, end == endsRecord
	if end == goesOn && s.End == f.noted() {
		return false
	}
	if s.Time.After(now) {
		s.Time = now.UTC()
	}
	if s.Time.Before(f.latest) { // records with no time of their own stay in order if the clock is set back
		s.Time = f.latest
	}
	f.Stretches, f.latest = append(f.Stretches, s), s.Time
	return true
}

// unacked reports whether some record that has been read has yet to be acked, as of the last settle.
func (f *file) unacked() bool {
	return len(f.pending) > 0 || f.partition != nil && f.Offset < f.partition.read
}

// track makes a batch of some records that are about to be emitted.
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

// settle moves Offset up to the first record that has not been acked, and reports whether it moved.
func (f *file) settle() bool {
	for i, marks := range f.pending { // all of them, or one stuck record would keep every later mark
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
	for f.next > 0 && f.Stretches[0].End <= f.Offset {
		f.Stretches, f.next = f.Stretches[1:], f.next-1
	}
	// A line that grows for ever, as a progress bar does, must not gather a stretch for each write.
	if i, s := f.next-2, f.splitter; i > 0 && f.Stretches[i-1].End > s.start && s.offset-s.start < int64(s.limit/2) &&
		!f.Stretches[i].Closed && !f.Stretches[i].Paused {
		f.Stretches, f.next = slices.Delete(f.Stretches, i, i+1), f.next-1
	}
	return f.Offset != before
}
