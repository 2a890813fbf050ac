package tail

import "errors"

// This file reads the files, one chunk at a time in round-robin order, within the segments that a poll has saved.

// readNext reads one chunk of the next file in the queue, and appends the records that it completes, if any, to lines.
// It returns false if no file has anything to read until the next poll.
func (r *follower) readNext(lines []Record) (b batch, ok bool) {
	switch {
	case r.mustSave:
		return b, false
	case len(r.last) > 0:
		b, r.last = r.last[0], r.last[1:]
		return b, true
	case len(r.queue) == 0:
		return b, false
	}
	f := r.queue[0]
	r.queue, f.queued = r.queue[1:], false
	if f.Packed > 0 && r.unpacking == nil {
		r.unpacking = f
	}
	if f.Packed > 0 && r.unpacking != f {
		f.queued, r.packed = true, append(r.packed, f)
		return batch{lines: lines}, true
	}
	defer r.unpackNext()
	if !f.readable() {
		return batch{lines: lines}, true
	}
	err := r.withOpen(f, func(o *openFile) (err error) {
		lines, err = r.read(f, o, lines)
		return err
	})
	r.noteResult(f, err)
	if err == nil && f.unread() {
		f.queued, r.queue = true, append(r.queue, f)
	}
	lines = f.withoutRepeats(lines)
	r.noteChecksums(f, lines)
	r.countCut(lines)
	b = f.track(lines)
	f.publishEnd()
	return b, true
}

// unpackNext queues the next archive once the current one has left the queue.
func (r *follower) unpackNext() {
	f := r.unpacking
	if f == nil || f.queued {
		return
	}
	if f.handle != nil {
		f.handle.idle()
	}
	if f.deleted.IsZero() {
		r.release(f)
	}
	r.unpacking = nil
	if len(r.packed) > 0 {
		r.unpacking, r.packed = r.packed[0], r.packed[1:]
		r.queue = append(r.queue, r.unpacking)
	}
}

// read reads the next chunk of f's current segment, and appends the records that it completes to lines.
func (r *follower) read(f *file, o *openFile, lines []Record) ([]Record, error) {
	st := f.Segments[f.next]
	// A copy can be shorter than a segment. It lacks what was written between the copying and the truncation.
	end := min(st.End, f.Content.Size)
	chunk := r.chunk[:min(max(0, end-f.read()), chunkBytes)]
	_, readErr := o.ReadAt(chunk, f.read())
	s := f.splitter
	if s == nil && readErr == nil {
		s, f.fromWindows, readErr = r.dialect.splitFile(o, f.Offset)
	}
	// Verifying after the read proves that the bytes came from this file, and not from a replacement.
	if err := f.verify(o); err != nil || readErr != nil {
		return lines, errors.Join(err, readErr)
	}

	f.splitter = s
	s.stamp = Record{Origin: f.Origin, Pattern: f.Pattern, Path: st.Path, Time: st.Time, Size: st.End}
	lines = s.feed(lines, chunk)
	if s.offset >= end {
		if st.Closed || end < st.End {
			lines = s.flush(lines)
			r.recordLoss(f, Range{s.offset, st.End}, "it was written to after it had been copied")
			s.offset, s.start = st.End, st.End
		} else if st.Paused {
			lines = s.endRecordOnly(lines)
		}
		f.next++
	}
	r.lookBack(f, lines)
	return lines, nil
}

func (r *follower) countCut(lines []Record) {
	for i := range lines {
		if line := &lines[i]; line.Cut && line.Offset == line.Start {
			r.host.Add(cutRecords, 1)
			r.cut++
			if r.cut&(r.cut-1) == 0 { // log only at powers of two
				r.host.Logger().Warn("a record is over the limit and comes in parts: raise the limit, or check what starts a record",
					"path", line.Path, "offset", line.Offset, "cut_so_far", r.cut)
			}
		}
	}
}
