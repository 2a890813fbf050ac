package tail

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"os"
)

// This file reads records without a follower: from any reader, or from a file of an inventory.

// Records yields the records of r as the spout would find them in a file, without Origin, Pattern, Path and Time.
// Of cfg it uses Encoding, StartsRecord, NewFramer and MaxRecordBytes. An error ends the sequence.
func Records(r io.Reader, cfg Config) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		buffered := bufio.NewReader(r)
		head, err := buffered.Peek(headBytes)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		if isTar(head) {
			err = errBundle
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

// FileRecords is like [Records] for the file at path, which may be a pipe. It unpacks an archive as the spout does.
func FileRecords(path string, cfg Config) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(Record{}, err)
			return
		}
		defer file.Close()
		var content io.Reader = file
		if archive := newUnpacker(file); archive != nil {
			defer archive.rewind()
			content = archive
		}
		Records(content, cfg)(yield)
	}
}

// Records yields the file's records from its start up to Size, as the spout splits them, with their Origin, Offset, End
// and Number. It leaves out those that an edited file or a copy has in common with an earlier file, since they were
// emitted under that file's origin. It yields nothing for a file that is gone. An error ends the sequence.
func (f File) Records(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if f.Path == "" {
			return
		}
		o, err := open(f.Path, f.known.Inode)
		if err == nil {
			defer o.close()
			err = f.known.verify(o)
		}
		if err != nil {
			yield(Record{}, notRead(f.Path, err))
			return
		}
		for record, err := range Records(io.NewSectionReader(o, 0, f.Size), f.cfg) {
			if err == nil && covers(f.known.Repeats, Range{record.Offset, record.End}) {
				continue
			}
			err = cmp.Or(err, ctx.Err())
			record.Origin, record.Pattern, record.Path, record.Time = f.Origin, f.Pattern, f.Name, f.Modified
			record.Size = f.Size
			if !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// RecordsIn yields the records of a range of the file, which may reach past Size, with their Offset and End. A record
// that crosses an end of the range is cut there. An error ends the sequence.
func (f File) RecordsIn(ctx context.Context, within Range) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := f.readRange(ctx, within, yield); err != nil {
			yield(Record{}, notRead(cmp.Or(f.Path, f.Name), err))
		}
	}
}

func (f File) readRange(ctx context.Context, within Range, yield func(Record, error) bool) error {
	o, err := open(f.Path, f.known.Inode)
	if err != nil {
		return err
	}
	defer o.close()
	d, err := f.cfg.dialect()
	if err != nil {
		return err
	}
	s, _, err := d.splitFile(o, within.From)
	if err != nil {
		return err
	}
	var records []Record
	buffer := make([]byte, min(chunkBytes, max(0, within.To-within.From)))
	for at := within.From; at < within.To; {
		chunk := buffer[:min(int64(len(buffer)), within.To-at)]
		_, err := io.ReadFull(io.NewSectionReader(o, at, int64(len(chunk))), chunk)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		at += int64(len(chunk))
		records = s.feed(records[:0], chunk)
		if at == within.To {
			records = s.flush(records)
		}
		for _, record := range records {
			if !yield(record, nil) {
				return nil
			}
		}
	}
	return nil
}
