package tail

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
)

// RecordsIn yields the records of a range of the file, which may reach past Size, with their Offset and End. A record
// that crosses an end of the range is cut there. An error ends the sequence.
func (f File) RecordsIn(ctx context.Context, within Range) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := f.readRange(ctx, within, yield); err != nil {
			yield(Record{}, fmt.Errorf("%q is not read: %w", cmp.Or(f.Path, f.Name), cause(err)))
		}
	}
}

func (f File) readRange(ctx context.Context, within Range, yield func(Record, error) bool) error {
	o, err := open(f.Path, f.known.Inode)
	if err != nil {
		return err
	}
	defer o.close()
	d, invalid := f.cfg.dialect()
	head, err := o.head()
	if err := cmp.Or(invalid, err); err != nil {
		return err
	}
	s, err := d.of(head).splitAt(o, within.From)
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
