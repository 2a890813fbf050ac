package tail

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

const (
	// chunkBytes is how much of a file is read at a time, and so before the next file's turn.
	chunkBytes = 64 << 10
	// slack is how much is kept beyond the limit on a record: room for a byte-order mark and a line end.
	slack = 16
	// keepBuffer is the largest buffer that a splitter keeps for its next record.
	keepBuffer = 4 << 10
)

// A splitter turns the bytes of one file into records. It does no I/O and has no clock.
//
// Its records depend on the bytes and on where flush is called, and never on how the bytes are divided among calls of
// feed. A new splitter that starts at a record's Offset or End goes on just as the old one did. Replays rest on both.
// It holds little more than twice the limit, however long a line or a record is.
type splitter struct {
	dialect
	decoder *encoding.Decoder
	// stamp is copied into each record when its first line ends. The caller sets what is not the splitter's to know.
	stamp    Record
	numbered bool

	offset int64  // of the next byte
	last   byte   // the byte before it
	start  int64  // of the line in progress
	part   []byte // what is kept of that line

	// With multi-line records, the one in progress.
	open   bool
	record Record
	raw    []byte // its lines so far, with their ends
	solid  int    // where its last line that is not blank stops in raw, or would

	out []Record
}

func (d dialect) split(offset int64) *splitter {
	s := &splitter{dialect: d, offset: offset, start: offset}
	if d.encoding != nil {
		s.decoder = d.encoding.NewDecoder()
	}
	return s
}

// resume returns the offset of the first byte that is in no record yet and may come to be.
func (s *splitter) resume() int64 {
	if s.open {
		return s.record.Offset
	}
	return s.start
}

// inLine reports whether the bytes so far stop short of a line's end.
func (s *splitter) inLine() bool { return s.start < s.offset }

// feed takes the file's next bytes, and appends the records that they complete to out.
func (s *splitter) feed(out []Record, data []byte) []Record {
	s.out = out
	for data = s.skipHole(data); len(data) > 0; data = s.skipHole(data) {
		n, ended := s.lineEnd(data)
		line := data[:n]
		if s.inLine() || !ended {
			s.part = s.keep(s.part, line)
			line = s.part
		}
		s.offset, s.last, data = s.offset+int64(n), data[n-1], data[n:]
		if ended {
			s.endLine(line)
		}
	}
	out, s.out = s.out, nil
	return out
}

// flush ends the line and the record that are in progress, and appends them to out.
func (s *splitter) flush(out []Record) []Record {
	s.out = out
	if s.inLine() {
		s.endLine(s.part)
	}
	s.endRecord()
	out, s.out = s.out, nil
	return out
}

// skipHole passes over the NULs before a line. A writer that does not open its file for appending keeps its offset when
// the file is truncated, so its next line follows as many NULs as the file had bytes.
func (s *splitter) skipHole(data []byte) []byte {
	if len(data) == 0 || data[0] != 0 || s.inLine() || len(s.lf) > 1 { // in UTF-16 they are parts of characters
		return data
	}
	rest := bytes.TrimLeft(data, "\x00")
	s.offset += int64(len(data) - len(rest))
	s.start = s.offset
	return rest
}

// lineEnd returns how much of data belongs to the line in progress, and whether that ends it.
func (s *splitter) lineEnd(data []byte) (n int, ended bool) {
	for {
		i := bytes.IndexByte(data[n:], s.lf[len(s.lf)-1])
		if i < 0 {
			return len(data), false
		}
		if n += i + 1; len(s.lf) == 1 {
			return n, true
		}
		before, end := s.last, s.offset+int64(n)
		if n > 1 {
			before = data[n-2]
		}
		if end%2 == 0 && end-s.start >= 2 && before == s.lf[0] {
			return n, true
		}
	}
}

// keep appends as much of data as it takes to tell whether the whole is over the limit.
func (s *splitter) keep(kept, data []byte) []byte {
	return append(kept, data[:min(len(data), s.limit+slack-len(kept))]...)
}

// endLine takes the line from start to offset, or as much of it as was kept, with its end.
func (s *splitter) endLine(line []byte) {
	tooLong := s.offset-s.start > int64(s.limit+slack)
	// A byte-order mark can start any line, since files are joined with cat.
	line = bytes.TrimPrefix(line[:min(len(line), s.limit+slack)], []byte(s.bom))
	body := line
	if !tooLong {
		body = bytes.TrimSuffix(body, []byte(s.lf))
		for bytes.HasSuffix(body, []byte(s.cr)) { // CR CR LF comes of writing CRLF in Windows' text mode
			body = body[:len(body)-len(s.cr)]
		}
	}
	if s.numbered {
		s.stamp.Number++
	}
	s.stamp.Offset, s.stamp.End = s.start, s.offset

	switch text := s.decode(body); {
	case !tooLong && len(bytes.TrimSpace(text)) == 0:
		if s.open {
			s.raw = s.keep(s.raw, line)
		}
	case s.startsRecord == nil:
		s.emit(&s.stamp, body, text)
	default:
		if !s.open || s.startsRecord(text) {
			s.endRecord()
			s.open, s.record = true, s.stamp
		}
		s.record.End, s.solid = s.offset, len(s.raw)+len(body)
		s.raw = s.keep(s.raw, line)
	}
	s.start, s.part = s.offset, recycle(s.part)
}

func (s *splitter) endRecord() {
	if !s.open {
		return
	}
	raw := s.raw[:min(s.solid, len(s.raw))]
	s.emit(&s.record, raw, s.decode(raw))
	s.open, s.raw = false, recycle(s.raw)
}

// emit completes a record with copies of its bytes, which are its own so that one that is held up holds no others.
func (s *splitter) emit(stamp *Record, raw, text []byte) {
	s.out = append(s.out, *stamp)
	line := &s.out[len(s.out)-1]
	if line.Cut = len(raw) > s.limit; line.Cut {
		n := s.limit
		for s.decoder == nil && n > max(1, s.limit-utf8.UTFMax+1) && !utf8.RuneStart(raw[n]) {
			n--
		}
		raw = raw[:n]
		text = s.decode(raw)
	}
	line.Raw = make([]byte, len(raw))
	copy(line.Raw, raw)
	if line.Text = string(text); !utf8.Valid(text) {
		line.Text = strings.ToValidUTF8(line.Text, "\ufffd")
	}
	if s.startsRecord != nil && strings.Contains(line.Text, "\r\n") {
		lines := strings.Split(line.Text, "\n")
		for i := range lines {
			lines[i] = strings.TrimRight(lines[i], "\r")
		}
		line.Text = strings.Join(lines, "\n")
	}
}

func (s *splitter) decode(raw []byte) []byte {
	if s.decoder != nil {
		raw, _ = s.decoder.Bytes(raw) // decoders replace what is invalid, and do not fail
	}
	return raw
}

func recycle(buffer []byte) []byte {
	if cap(buffer) > keepBuffer {
		return nil
	}
	return buffer[:0]
}

// Records yields the records of r as the spout would find them in a file, without Origin, Pattern, Path and Time.
// Of cfg it uses Encoding, StartsRecord and MaxRecordBytes. An error ends the sequence.
func Records(r io.Reader, cfg Config) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		buffered := bufio.NewReader(r)
		head, err := buffered.Peek(headBytes)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		d, invalid := cfg.dialect()
		if err = cmp.Or(invalid, err, checkHead(head)); err != nil {
			yield(Record{}, err)
			return
		}
		s := d.of(head).split(0)
		s.numbered = true
		var lines []Record
		for chunk := make([]byte, chunkBytes); err == nil; {
			var n int
			n, err = buffered.Read(chunk)
			if lines = s.feed(lines[:0], chunk[:n]); errors.Is(err, io.EOF) {
				lines = s.flush(lines)
			}
			for _, line := range lines {
				if !yield(line, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(Record{}, err)
		}
	}
}
