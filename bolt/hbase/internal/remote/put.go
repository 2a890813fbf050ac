package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Puts builds one Multi call, which writes or deletes rows of one region.
//
// This is the hot path, so the request and the reply are coded by hand. With the generated types each row would cost
// about ten allocations; here it costs none. The request is this message, followed by the cell block:
//
//	MultiRequest   1: RegionAction
//	RegionAction   1: RegionSpecifier  3: Action, repeated
//	Action         1: index  2: MutationProto
//	MutationProto  1: key, only to delete a row  2: type  8: number of cells, which hold the key of a put
type Puts struct {
	regionAction []byte
	cells        []byte
	rows         int
	rowCells     int    // cells added since the last EndRow
	message      []byte // the buffer for multiRequest
}

var sparePuts = sync.Pool{New: func() any { return new(Puts) }}

// NewPuts returns an empty call to a region. It reuses the buffers of an earlier call if it can.
func NewPuts(r *Region) *Puts {
	p := sparePuts.Get().(*Puts)
	specifier := appendBytes(appendNumber(nil, 1, int(pb.RegionSpecifier_REGION_NAME)), 2, r.Name)
	*p = Puts{regionAction: appendBytes(p.regionAction[:0], 1, specifier), cells: p.cells[:0], message: p.message}
	return p
}

// AddCell adds a cell to the current row. The caller has checked the lengths. Only a cell of kind Put has a value.
func (p *Puts) AddCell(kind Kind, row []byte, family, qualifier string, value []byte, stamp int64) {
	p.cells = appendCell(p.cells, row, family, qualifier, value, stamp, kind)
	p.rowCells++
}

// EndRow completes the current row.
func (p *Puts) EndRow() {
	var scratch [32]byte
	p.addAction(appendNumber(appendNumber(scratch[:0], 2, int(pb.MutationProto_PUT)), 8, p.rowCells))
	p.rowCells = 0
}

// DeleteRow adds the deletion of a whole row, in all its families.
func (p *Puts) DeleteRow(row []byte) {
	p.addAction(appendNumber(appendBytes(nil, 1, row), 2, int(pb.MutationProto_DELETE)))
}

func (p *Puts) addAction(mutation []byte) {
	var scratch [32]byte
	p.regionAction = appendBytes(p.regionAction, 3, appendBytes(appendNumber(scratch[:0], 1, p.rows), 2, mutation))
	p.rows++
}

// Size returns about how many bytes the call has so far.
func (p *Puts) Size() int { return len(p.regionAction) + len(p.cells) }

func (p *Puts) multiRequest() []byte {
	p.message = appendBytes(p.message[:0], 1, p.regionAction)
	return p.message
}

// Put sends p to the region that it was made for, and calls failed with the position of each row that the server
// refused. If Put returns an error, no row is confirmed. Rows with the same key are applied in order. p must not be
// used afterwards.
func (c *Cluster) Put(ctx context.Context, r *Region, p *Puts, failed func(row int, err error)) error {
	rows, call := p.rows, &request{method: "Multi", puts: p}
	err := c.toRegion(ctx, r, call)
	if err == nil {
		err = readResults(call.rawReply, rows, func(row int, err error) {
			c.invalidateLayout(r, err)
			failed(row, err)
		})
	}
	c.invalidateLayout(r, err)
	return err
}

var errBadReply = errors.New("HBase's reply to a write is damaged")

// readResults reads the MultiResponse to a call of n rows. Each row must have
// exactly one result, found by its index, since results come in any order.
//
//	MultiResponse       1: RegionActionResult
//	RegionActionResult  1: ResultOrException, repeated  2: exception for all
//	ResultOrException   1: index  2: result  3: exception
func readResults(reply []byte, n int, failed func(row int, err error)) error {
	var results []byte
	for len(reply) > 0 {
		if f := cutField(&reply); f.number < 0 {
			return errBadReply
		} else if f.number == 1 {
			results = f.bytes
		}
	}
	seen := make([]bool, n)
	answered := 0
	var exceptions exceptionReader
	for len(results) > 0 {
		switch f := cutField(&results); f.number {
		case -1:
			return errBadReply
		case 2:
			return exceptions.read(f.bytes)
		case 1:
			row, thrown, ok := readResult(f.bytes)
			if !ok || row >= uint64(n) || seen[row] {
				return errBadReply
			}
			seen[row] = true
			answered++
			if thrown != nil {
				failed(int(row), exceptions.read(thrown))
			}
		}
	}
	if answered < n {
		return fmt.Errorf("%w: it has %d results for %d rows", errBadReply, answered, n)
	}
	return nil
}

func readResult(b []byte) (row uint64, thrown []byte, ok bool) {
	var indexed, settled bool
	for len(b) > 0 {
		switch f := cutField(&b); f.number {
		case -1:
			return 0, nil, false
		case 1:
			row, indexed = f.value, true
		case 2:
			settled = true
		case 3:
			thrown, settled = f.bytes, f.bytes != nil
		}
	}
	return row, thrown, indexed && settled
}

// An exceptionReader decodes a run of equal exceptions only once: a missing
// family brings the same stack trace for every row.
type exceptionReader struct {
	raw []byte
	err error
}

func (r *exceptionReader) read(raw []byte) error {
	if r.err == nil || !bytes.Equal(raw, r.raw) {
		r.raw, r.err = raw, errBadReply
		if pair := new(pb.NameBytesPair); proto.Unmarshal(raw, pair) == nil {
			r.err = newException(pair.GetName(), string(pair.GetValue()))
		}
	}
	return r.err
}

// A field is one field of a protobuf message.
type field struct {
	number protowire.Number // -1 if the message is damaged
	value  uint64
	bytes  []byte
}

// cutField takes the first field off *b.
func cutField(b *[]byte) (f field) {
	number, kind, tagLen := protowire.ConsumeTag(*b)
	if tagLen < 0 {
		return field{number: -1}
	}
	var n int
	switch rest := (*b)[tagLen:]; kind {
	case protowire.VarintType:
		f.value, n = protowire.ConsumeVarint(rest)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(rest)
	default:
		n = protowire.ConsumeFieldValue(number, kind, rest)
	}
	if n < 0 {
		return field{number: -1}
	}
	f.number, *b = number, (*b)[tagLen+n:]
	return f
}

func appendNumber(b []byte, number protowire.Number, v int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(v))
}

func appendBytes(b []byte, number protowire.Number, v []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), v)
}
