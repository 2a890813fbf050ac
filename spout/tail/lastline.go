package tail

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// This file handles a last line that has no line end. A buffered writer leaves such a line after each block, and the
// rest may come hours later. An editor may leave one permanently. The line is held back until the file is done.

const (
	// lineWait is how long a file that has been rotated or deleted must be quiet before it is done.
	lineWait = 5 * time.Second
	// closedWait replaces lineWait for a file that is still in its place, and that no process has open for writing.
	// unseenWait applies instead if a writer could exist without being visible in /proc.
	closedWait, unseenWait = time.Minute, time.Hour
	// bufferBytes divides the size of every block that a buffered writer flushes.
	bufferBytes = 4096
)

// A table or a Windows file that has never been seen to grow was saved, exported or copied here in one go.
var tableExtensions = []string{".csv", ".tsv"}

// An ending says what the end of a segment does to the line and the record in progress.
type ending int

const (
	continues  ending = iota
	endsRecord        // the record before an unfinished line is whole
	endsLine          // the line is whole, and so is its record
)

// ending decides how to end a file that has been read to its end and has been quiet for the given time.
func (r *follower) ending(f *file, quiet time.Duration) ending {
	s := f.splitter
	if f.holding = s.inLine() && (f.unreadBytes() > 0 || !r.isDone(f, quiet)); !f.holding {
		return endsLine
	}
	starts := r.cfg.StartsRecord
	if starts == nil {
		starts = Java
	}
	lineStart := s.bytes(s.start, min(s.offset, s.start+headBytes))
	if s.part.held && s.record.state == FrameOpen && !s.midLine && starts(s.decode(lineStart)) {
		return endsRecord
	}
	return continues
}

// endsInJSON reports whether the text in progress completes a JSON object or array, to which nothing can be added.
func (s *splitter) endsInJSON() bool {
	from := s.start
	if s.part.held && s.record.state == FrameUnfinished {
		from = s.part.body
	}
	text := bytes.TrimSpace(s.decode(bytes.TrimPrefix(s.bytes(from, s.offset), []byte(s.bom))))
	return string(text) == "]" || bytes.ContainsRune(text, '{') && json.Valid(text)
}

// isDone reports whether nothing more will be added to the last line of f.
func (r *follower) isDone(f *file, quiet time.Duration) bool {
	name := filepath.Base(f.Path)
	moved := f.Rotated || !f.deleted.IsZero() || endsInSerial(name)
	saved := !f.live && (f.fromWindows || slices.Contains(tableExtensions, strings.ToLower(filepath.Ext(name))))
	wait := closedWait
	switch info, err := os.Stat(f.Path); {
	case moved || saved || f.splitter.endsInJSON():
		wait = lineWait
		if r.cfg.StopAtEnd {
			wait = 0
		}
	case err != nil || info.Size() > f.Content.Size: // the file is preallocated, and its writer may have only a memory mapping
		return false
	case f.Content.Size%bufferBytes == 0 || !canSeeWriters(info):
		wait = unseenWait
	}
	return quiet >= wait && !r.hasWriter(f)
}

// endRecordOnly ends the record before the line in progress, and appends it to out.
func (s *splitter) endRecordOnly(out []Record) []Record {
	s.out = out
	s.endPart(true)
	out, s.out = s.out, nil
	return out
}

// reportUnfinished logs the unfinished last lines that a run with StopAtEnd leaves for a later run.
func (r *follower) reportUnfinished() {
	for _, f := range r.files {
		if s := f.splitter; f.holding && f.readable() && len(bytes.TrimSpace(s.bytes(s.needed(), s.offset))) > 0 {
			r.host.Logger().Warn("the last line of a file has no end and may be half written, so it was not read: a "+
				"later run reads it once it ends, or once the file has been closed and left alone for a minute",
				"path", f.Path, "unread_bytes", f.Content.Size-f.resume())
		}
	}
}
