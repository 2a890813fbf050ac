package tail

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"iter"
)

// Records yields the records of r as the spout would find them in a file, without Origin, Pattern, Path and Time.
// Of cfg it uses Encoding, StartsRecord, NewFramer and MaxRecordBytes. An error ends the sequence.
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
			lines = s.feed(lines[:0], chunk[:n])
			if errors.Is(err, io.EOF) {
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
