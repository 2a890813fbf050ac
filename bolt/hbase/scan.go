package hbase

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tsuna/gohbase/filter"
	"github.com/tsuna/gohbase/pb"

	"github.com/topo/topo/bolt/hbase/internal/remote"
)

// A scan's pages start small, since many scans are left after a few rows, and
// grow as far as their share of the client's budget allows.
const (
	minPage    = 8 << 10
	maxPage    = 1 << 20
	pageBudget = 32 << 20
)

// A ScanSpec selects rows of one table.
type ScanSpec struct {
	// Table is "name", or "namespace:name".
	Table string
	// Start is the first key, and Stop the first that is left out. If either is
	// empty, the range is open at that end.
	Start, Stop []byte
	// MinStamp leaves out cells with an earlier stamp, which lets HBase skip
	// whole files.
	MinStamp time.Time
	// KeysOnly leaves each row's Cells nil, and its Time that of the first cell.
	KeysOnly bool
	// FewCells says that rows have only a cell or two. With KeysOnly the server
	// then steps over them, which is faster than seeking to each next row.
	FewCells bool
	// Family, unless it is empty, leaves out the cells of all others.
	Family string
}

// Scan yields rows in key order, and ends after yielding an error. The rows are
// the caller's to keep, but those of one page share their memory.
//
// Rows are fetched a page at a time, and nothing stays open on the server
// between pages. So a scan may be read as slowly as the caller likes, and goes
// on through splits and moves. It is no snapshot: it may see later writes.
//
// All the scans of a Client together hold about 32 MiB, though each holds at least 8 KiB or one row. If HBase is down,
// a scan fails within a few times [Config.Timeout].
func (c *Client) Scan(ctx context.Context, spec ScanSpec) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		c.scans.Add(1)
		defer c.scans.Add(-1)
		if err := c.scan(ctx, spec, func(row Row) bool { return yield(row, nil) }); err != nil {
			yield(Row{}, fmt.Errorf("scanning table %s: %w", spec.Table, err))
		}
	}
}

func (c *Client) scan(ctx context.Context, spec ScanSpec, yield func(Row) bool) error {
	if err := checkTableName(spec.Table); err != nil {
		return err
	}
	var row Row
	var lastKey []byte // a copy, since the caller may change a row
	size := int64(minPage)
	for start := spec.Start; len(spec.Stop) == 0 || bytes.Compare(start, spec.Stop) < 0; {
		page, regionStop, err := c.readPage(ctx, spec, start, size)
		if err != nil {
			return err
		}
		for cells := range page.Rows() {
			row = spec.row(cells, row.Cells)
			lastKey = append(lastKey[:0], row.Key...)
			if !yield(row) {
				return nil
			}
		}
		if page.More {
			start = keyAfter(lastKey)
			size = max(minPage, min(4*size, maxPage, pageBudget/c.scans.Load()))
		} else {
			start = regionStop
		}
		if len(start) == 0 {
			break
		}
	}
	return nil
}

// readPage reads about size bytes from the key start, and also returns the end key of that region.
func (c *Client) readPage(ctx context.Context, spec ScanSpec, start []byte, size int64,
) (page remote.Page, regionStop []byte, err error) {
	scan := &pb.Scan{
		StartRow:      start,
		StopRow:       spec.Stop,
		TimeRange:     &pb.TimeRange{From: new(uint64(millis(spec.MinStamp)))},
		MaxResultSize: new(uint64(size)),
	}
	if spec.Family != "" {
		scan.Column = []*pb.Column{{Family: []byte(spec.Family)}}
	}
	if spec.KeysOnly {
		var keysOnly filter.Filter = filter.NewKeyOnlyFilter(false)
		if !spec.FewCells {
			keysOnly = filter.NewList(filter.MustPassAll, filter.NewFirstKeyOnlyFilter(), keysOnly)
		}
		if scan.Filter, err = keysOnly.ConstructPBFilter(); err != nil {
			return page, nil, err
		}
	}
	err = c.cluster.Retry(ctx, func() error {
		layout, err := c.cluster.Layout(ctx, canonical(spec.Table))
		if err != nil {
			return err
		}
		region := &layout.Regions[layout.Find(start)]
		regionStop = region.Stop
		page, err = c.cluster.Scan(ctx, region, scan)
		return err
	})
	return page, regionStop, err
}

// row converts a row's cells. Rows mostly have the same columns, so it reuses the previous row's name strings.
func (s *ScanSpec) row(cells []remote.Cell, before []Cell) Row {
	row := Row{Table: s.Table, Key: cells[0].Row}
	if !s.KeysOnly {
		row.Cells = make([]Cell, len(cells))
		copy(row.Cells, before)
	}
	var stamp int64
	for i, from := range cells {
		stamp = max(stamp, from.Stamp)
		if s.KeysOnly {
			break
		}
		to := &row.Cells[i]
		if to.Family != string(from.Family) || to.Qualifier != string(from.Qualifier) {
			to.Family, to.Qualifier = string(from.Family), string(from.Qualifier)
		}
		to.Value = from.Value
	}
	row.Time = time.UnixMilli(stamp).UTC()
	return row
}

// keyAfter returns the lowest legal key above key, or nil if there is none.
func keyAfter(key []byte) []byte {
	if len(key) < maxKey {
		return slices.Concat(key, []byte{0})
	}
	for i, b := range slices.Backward(key) {
		if b < 0xFF {
			return slices.Concat(key[:i], []byte{b + 1})
		}
	}
	return nil
}
