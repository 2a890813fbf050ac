package remote

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/tsuna/gohbase/pb"
)

// A Page is the first rows of a scan in one region.
type Page struct {
	// More is set if the region may have further rows. The page then has at least one row.
	More bool

	counts []uint32 // of each row's cells
	cells  []byte
}

// Scan reads one page of whole rows, of about the scan's MaxResultSize. It
// leaves no scanner open on the server, so there is no lease to expire however
// late the next page is asked for.
func (c *Cluster) Scan(ctx context.Context, r *Region, scan *pb.Scan) (Page, error) {
	// A scan that skips most of a large region can rightly take minutes.
	page, err := readPage(func(req *request) error { return c.toRegion(ctx, r, req) }, r.Name, scan, true)
	c.invalidateLayout(r, err)
	return page, err
}

func readPage(send func(*request) error, region []byte, scan *pb.Scan, slow bool) (Page, error) {
	const allRows = uint32(math.MaxInt32)
	param := &pb.ScanRequest{Region: specifier(region), Scan: scan, NumberOfRows: new(allRows)}
	for {
		reply := new(pb.ScanResponse)
		r := newRequest("Scan", param, reply)
		r.slow = slow
		if err := send(r); err != nil {
			return Page{}, err
		}
		page := Page{More: reply.GetMoreResultsInRegion(), counts: reply.GetCellsPerResult(), cells: r.cells}
		if page.More && len(page.counts) == 0 {
			// The server has reached its limit while skipping rows, and only its scanner knows how far it got.
			param = &pb.ScanRequest{ScannerId: reply.ScannerId, NumberOfRows: new(allRows)}
			continue
		}
		if page.More { // at a region's end the server closes the scanner itself
			end := &pb.ScanRequest{ScannerId: reply.ScannerId, NumberOfRows: new(uint32(0)), CloseScanner: new(true)}
			_ = send(newRequest("Scan", end, new(pb.ScanResponse))) // if this fails, the scanner's lease expires
		}
		if !page.whole() {
			return Page{}, errors.New("HBase's reply to a scan is damaged")
		}
		return page, nil
	}
}

// whole reports whether the block holds exactly the cells that were announced.
func (p Page) whole() bool {
	rest := p.cells
	for _, n := range p.counts {
		ok := false
		for range n {
			if _, rest, ok = cutCell(rest); !ok {
				break
			}
		}
		if !ok {
			return false
		}
	}
	return len(rest) == 0
}

// Rows yields the cells of each row, at least one. The slice is reused from row
// to row, but the bytes that the cells point to are not.
func (p Page) Rows() iter.Seq[[]Cell] {
	return func(yield func([]Cell) bool) {
		var row []Cell
		rest := p.cells
		for _, n := range p.counts {
			row = row[:0]
			for range n {
				var cell Cell
				cell, rest, _ = cutCell(rest)
				row = append(row, cell)
			}
			if !yield(row) {
				return
			}
		}
	}
}
