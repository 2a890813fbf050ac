package tail

import (
	"bytes"
	"errors"
	"io"
	"sort"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

const (
	// chunkBytes is how much of a file is read before the follower moves on to the next file.
	chunkBytes = 64 << 10
	// slack is how much is kept beyond the limit on a record: room for a byte-order mark and a line end.
	slack = 16
)

// A splitter turns the bytes of one file into records. It has no clock. This file finds the lines, a Framer says which
// of them belong together, and parts.go makes the records.
//
// The records depend on the bytes and on where flush is called, but never on how the bytes are divided among calls of
// feed. A splitter that splitAt starts at a record's Offset or End continues exactly as the original splitter did.
// Replays rely on both properties. A splitter holds little more than twice the limit, however long a record is.
type splitter struct {
	dialect
	decoder *encoding.Decoder
	framer  Framer // nil if every line is a record
	// stamp is copied into each record whose first line ends in the bytes that are fed next. The caller sets the fields
	// that the splitter cannot know, such as Origin and Time.
	stamp    Record
	stamps   []stampedBytes // for the bytes in buffer
	numbered bool

	from     int64 // nothing before it is emitted
	anchored bool  // the framer has seen an anchor, so its frames do not depend on where the splitter began

	buffer   []byte // the bytes up to offset that are still needed
	offset   int64  // of the next byte
	start    int64  // of the first byte that has not been framed
	searched int64  // there is no line end from start to here
	midLine  bool   // start is not the start of a line
	number   int    // the number of lines that end at or before start

	// recent caches the last two decoded lines. Most records are one of these, and need not be decoded again.
	recent [2]decodedLine

	record record
	part   part
	out    []Record
}

// A decodedLine is the text of the bytes from body to stop.
type decodedLine struct {
	body, stop int64
	text       []byte
}

// A stampedBytes gives a stamp to the bytes between the previous entry's end and its own.
type stampedBytes struct {
	end   int64
	stamp Record
}

// A span is a line or a part of one, by its offsets. A byte-order mark lies before body, and the line's end after stop.
type span struct {
	start, body, stop, end int64
}

func (l span) hasLineEnd() bool { return l.stop < l.end }

// split returns a splitter that treats offset as the start of a file.
func (d dialect) split(offset int64) *splitter {
	s := &splitter{dialect: d, offset: offset, start: offset, from: offset}
	if d.encoding != nil {
		s.decoder = d.encoding.NewDecoder()
	}
	if d.newFramer != nil {
		s.framer = d.newFramer()
	}
	return s
}

// splitFile returns a splitter that continues at an offset of a file, in the encoding that the file's head shows.
// It also reports whether the file has a byte-order mark or CRLF line ends.
func (d dialect) splitFile(o *openFile, offset int64) (_ *splitter, fromWindows bool, _ error) {
	head, err := o.head()
	if err != nil {
		return nil, false, err
	}
	d = d.of(head)
	s, err := d.splitAt(o, offset)
	return s, d.bom != "" && bytes.HasPrefix(head, []byte(d.bom)) || bytes.Contains(head, []byte(d.cr+d.lf)), err
}

// splitAt returns a splitter that continues at offset. The records there may depend on earlier lines, such as a header
// or the start of a record with several parts, so it reads further and further back until the framer reports an anchor.
func (d dialect) splitAt(file io.ReaderAt, offset int64) (*splitter, error) {
	for back := int64(4 << 10); ; back *= 16 {
		s := d.split(max(0, offset-back) &^ 1) // UTF-16 is read in pairs
		s.from, s.midLine, s.anchored = offset, s.offset > 0, s.offset == 0
		chunk := make([]byte, min(offset-s.offset, chunkBytes))
		for s.offset < offset {
			chunk = chunk[:min(offset-s.offset, chunkBytes)]
			if _, err := file.ReadAt(chunk, s.offset); errors.Is(err, io.EOF) { // a copy can be shorter than its original
				return d.split(offset), nil
			} else if err != nil {
				return nil, err
			}
			s.feed(nil, chunk)
		}
		if s.anchored {
			return s, nil
		}
	}
}

// lastLineStart returns the offset of the line that is unfinished at the end of data. data begins at offset.
func (d dialect) lastLineStart(data []byte, offset int64) int64 {
	s := d.split(offset)
	s.buffer, s.offset = data, offset+int64(len(data))
	for end, ok := s.lineEnd(s.offset); ok; end, ok = s.lineEnd(s.offset) {
		s.start = end
	}
	s.skipHole()
	return s.start
}

// needed returns the offset of the first byte that may still become part of a record.
func (s *splitter) needed() int64 {
	if s.part.held {
		return s.part.start
	}
	return s.start
}

// resume returns the offset of the first byte that is not in an emitted record yet.
func (s *splitter) resume() int64 { return max(s.from, s.needed()) }

// inLine reports whether the bytes so far end within a line, or within a record that must continue.
func (s *splitter) inLine() bool {
	rest := s.bytes(s.start, s.offset)
	if _, colours := s.framer.(*startFramer); colours && !s.midLine && resetLength(rest) == len(rest) {
		return false
	}
	return len(rest) > 0 || s.part.held && s.record.state == FrameUnfinished
}

func (s *splitter) bytes(from, to int64) []byte {
	base := s.offset - int64(len(s.buffer))
	return s.buffer[from-base : to-base]
}

// feed takes the file's next bytes, and appends the records that they complete to out.
func (s *splitter) feed(out []Record, data []byte) []Record {
	s.out = out
	s.noteStamp(s.offset + int64(len(data)))
	// Copy only as much of data as it takes to complete the buffered bytes. The rest is scanned in place.
	taken := 0
	for taken < len(data) && len(s.buffer) > taken {
		n := min(len(data)-taken, max(512, taken))
		s.buffer = append(s.buffer, data[taken:taken+n]...)
		s.offset += int64(n)
		taken += n
		s.scan()
	}
	if taken < len(data) {
		s.buffer = data[taken-len(s.buffer):]
		s.offset += int64(len(data) - taken)
		s.scan()
		s.buffer = bytes.Clone(s.buffer)
	}
	out, s.out = s.out, nil
	return out
}

// flush ends the line and the record that are in progress, and appends them to out. If either continues, the
// continuation becomes a later part of the record.
func (s *splitter) flush(out []Record) []Record {
	s.out = out
	for {
		if s.start < s.offset {
			s.frame(s.spanTo(s.offset, true))
		} else if s.part.held && s.record.state == FrameDoubtful {
			s.abandon()
		} else {
			break
		}
		s.scan()
	}
	s.endPart(true)
	if last := len(s.out) - 1; last >= len(out) && s.out[last].End == s.offset {
		s.out[last].Unfinished = s.record.inLine
	}
	s.buffer, s.stamps = nil, nil
	out, s.out = s.out, nil
	return out
}

// scan frames the lines in the buffer, and drops the bytes that are no longer needed.
func (s *splitter) scan() {
	for s.skipHole(); s.start < s.offset; s.skipHole() {
		reach := s.start + int64(s.limit+slack)
		if end, ok := s.lineEnd(min(reach, s.offset)); ok {
			s.frame(s.spanTo(end, true))
		} else if reach <= s.offset {
			s.frame(s.spanTo(reach, false))
		} else {
			break
		}
	}
	clear(s.recent[:])
	if s.buffer = s.bytes(s.needed(), s.offset); len(s.buffer) == 0 {
		s.buffer = nil
	}
}

// skipHole skips the NULs before a line. A writer that does not open its file for appending keeps its offset when
// the file is truncated, so its next line follows as many NULs as the file had bytes.
func (s *splitter) skipHole() {
	rest := s.bytes(s.start, s.offset)
	if len(rest) == 0 || rest[0] != 0 || s.midLine || len(s.lf) > 1 { // in UTF-16, NULs are parts of characters
		return
	}
	s.endPart(true)
	s.start = s.offset - int64(len(bytes.TrimLeft(rest, "\x00")))
}

// lineEnd returns the offset after the first line end between start and reach.
func (s *splitter) lineEnd(reach int64) (end int64, ok bool) {
	for end = max(s.start, s.searched); end < reach; {
		i := bytes.IndexByte(s.bytes(end, reach), s.lf[len(s.lf)-1])
		if i < 0 {
			break
		}
		end += int64(i) + 1
		if len(s.lf) == 1 || end%2 == 0 && end-s.start >= 2 && s.bytes(end-2, end)[0] == s.lf[0] {
			return end, true
		}
	}
	s.searched = reach
	return 0, false
}

// spanTo returns the span from s.start to end, cut to the limit. last says that the line ends at end. The second result
// reports whether the span reaches the end of the line.
func (s *splitter) spanTo(end int64, last bool) (span, bool) {
	l := span{start: s.start, body: s.start, end: end}
	body := s.bytes(s.start, end)
	// A byte-order mark can start any line, since files are joined with cat.
	if !s.midLine && bytes.HasPrefix(body, []byte(s.bom)) {
		body = body[len(s.bom):]
		l.body += int64(len(s.bom))
	}
	if last {
		body = bytes.TrimSuffix(body, []byte(s.lf))
		for bytes.HasSuffix(body, []byte(s.cr)) { // CR CR LF comes of writing CRLF in Windows' text mode
			body = body[:len(body)-len(s.cr)]
		}
	}
	l.stop = l.body + int64(len(body))
	if !last || len(body) > s.limit {
		l.stop = l.body + int64(s.wholeCharacters(body))
		l.end, last = l.stop, false
	}
	return l, last
}

// wholeCharacters returns the length of the longest run of whole characters at the start of raw that fits the limit. If
// not even one character fits, it returns the length of that character.
func (s *splitter) wholeCharacters(raw []byte) int {
	n := min(s.limit, len(raw))
	if s.decoder == nil {
		for back := n; back < len(raw) && back > max(0, n-utf8.UTFMax); back-- {
			if utf8.RuneStart(raw[back]) {
				return back
			}
		}
		_, size := utf8.DecodeRune(raw)
		return max(n, size)
	}
	for text := make([]byte, 3*n+slack); ; n++ {
		s.decoder.Reset()
		if _, whole, _ := s.decoder.Transform(text, raw[:n], n == len(raw)); whole > 0 {
			return whole
		}
	}
}

// rawLength returns how many bytes of raw give the first n bytes of its text.
func (s *splitter) rawLength(raw []byte, n int) int64 {
	if s.decoder != nil {
		s.decoder.Reset()
		_, n, _ = s.decoder.Transform(make([]byte, n), raw, true) // it stops when the destination is full
	}
	return int64(n)
}

func (s *splitter) decode(raw []byte) []byte {
	if s.decoder != nil {
		room := make([]byte, 0, len(raw)+len(raw)/2)       // most characters of two bytes take three
		raw, _, _ = transform.Append(s.decoder, room, raw) // decoders replace what is invalid, and do not fail
	}
	return raw
}

// decodeSpan returns the text of l, whose bytes are raw.
func (s *splitter) decodeSpan(l span, raw []byte) []byte {
	if s.decoder == nil {
		return raw
	}
	for i := range s.recent {
		if line := &s.recent[i]; line.body == l.body && line.stop == l.stop {
			return line.text
		}
	}
	return s.decode(raw)
}

// frame gives a line to the framer, and applies the resulting frames. last says that l reaches the end of the line.
func (s *splitter) frame(l span, last bool) {
	text := s.decode(s.bytes(l.body, l.stop))
	if s.decoder != nil {
		s.recent[0], s.recent[1] = s.recent[1], decodedLine{l.body, l.stop, text}
	}
	for {
		f := Frame{Starts: !s.midLine, Anchor: l.hasLineEnd()}
		switch {
		case !s.midLine && last && len(bytes.TrimSpace(text)) == 0:
			f = Frame{State: FrameSkipped, Anchor: s.framer == nil}
		case s.framer != nil:
			f = s.framer.Frame(Line{Text: text, First: !s.midLine, Last: last, Marked: l.body > l.start})
		case !last:
			f.State = FrameOpen
		}
		taken, more := l, 0 < f.Len && f.Len < len(text)
		if more {
			taken.stop = l.body + s.rawLength(s.bytes(l.body, l.stop), f.Len)
			taken.end = taken.stop
		}
		if !s.take(taken, last && !more, &f) {
			s.abandon()
			return
		}
		s.start, s.midLine = taken.end, !taken.hasLineEnd()
		s.anchored = s.anchored || f.Anchor
		if taken.hasLineEnd() {
			s.number++
		}
		if !more {
			return
		}
		l.start, l.body, text = taken.end, taken.end, text[f.Len:]
	}
}

// noteStamp assigns the current stamp to the bytes from offset to end.
func (s *splitter) noteStamp(end int64) {
	for len(s.stamps) > 0 && s.stamps[0].end <= s.needed() {
		s.stamps = s.stamps[1:]
	}
	if n := len(s.stamps); n > 0 && s.stamps[n-1].stamp.Time.Equal(s.stamp.Time) && s.stamps[n-1].stamp.Path == s.stamp.Path {
		s.stamps = s.stamps[:n-1]
	}
	s.stamps = append(s.stamps, stampedBytes{end, s.stamp})
}

// stampOf returns the stamp of the byte before end.
func (s *splitter) stampOf(end int64) *Record {
	return &s.stamps[sort.Search(len(s.stamps)-1, func(i int) bool { return s.stamps[i].end >= end })].stamp
}
