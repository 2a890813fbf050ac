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
	"google.golang.org/protobuf/types/known/emptypb"
)

// Puts is one Multi call in the making: rows for one region.
//
// This is the hot path, so the request and the reply are coded by hand. With
// the generated types each row would cost about ten allocations; here it costs
// none. Both pass through gohbase as the unknown fields of an empty message.
type Puts struct {
	region  []byte
	cells   []byte
	counts  []int // of each row's cells
	pending int   // cells since the last EndRow
	deletes bool
	actions []byte
	message []byte
}

var sparePuts = sync.Pool{New: func() any { return new(Puts) }}

// NewPuts returns an empty call, in the memory of an earlier one if there is any.
func NewPuts() *Puts {
	p := sparePuts.Get().(*Puts)
	p.cells, p.counts, p.pending, p.deletes = p.cells[:0], p.counts[:0], 0, false
	return p
}

// AddCell adds a cell to the present row. The caller has checked the lengths.
func (p *Puts) AddCell(row []byte, family, qualifier string, value []byte, stamp int64) {
	p.cells = appendCell(p.cells, row, family, qualifier, value, stamp, Put)
	p.pending++
}

// AddMarker adds a cell that deletes to the present row.
func (p *Puts) AddMarker(row []byte, family, qualifier string, stamp int64, kind Kind) {
	p.cells = appendCell(p.cells, row, family, qualifier, nil, stamp, kind)
	p.pending++
}

// DeleteRow adds the deletion of a whole row, in all its families. A call either deletes rows or writes them.
func (p *Puts) DeleteRow(row []byte) {
	p.deletes = true
	p.AddMarker(row, "", "", ServerTime, DeleteColumn) // it only carries the key
	p.EndRow()
}

// EndRow completes a row.
func (p *Puts) EndRow() { p.counts, p.pending = append(p.counts, p.pending), 0 }

// Size returns the bytes of the cells so far.
func (p *Puts) Size() int { return len(p.cells) }

// Put writes the rows to a region and calls failed with the position of each
// row that the server refused. If it returns an error, no row is confirmed.
// Rows with the same key are applied in order. It takes p over.
func (c *Cluster) Put(ctx context.Context, r *Region, p *Puts, failed func(row int, err error)) error {
	p.region = r.Name
	rows, reply := len(p.counts), new(emptypb.Empty)
	call := &request{method: "Multi", puts: p, reply: reply}
	err := c.toRegion(ctx, r, call)
	call.recycle()
	if err == nil {
		err = readResults(reply.ProtoReflect().GetUnknown(), rows, func(row int, err error) {
			c.doubt(r, err)
			failed(row, err)
		})
	}
	c.doubt(r, err)
	return err
}

// header returns the MultiRequest that goes with the cell block:
//
//	MultiRequest   1: RegionAction
//	RegionAction   1: RegionSpecifier  3: Action, repeated
//	Action         1: index  2: MutationProto
//	MutationProto  2: type  8: number of cells; the row's key is in its cells
func (p *Puts) header() proto.Message {
	var scratch [2][32]byte
	region := appendNumber(nil, 1, int(pb.RegionSpecifier_REGION_NAME))
	b := appendBytes(p.actions[:0], 1, appendBytes(region, 2, p.region))
	for i, n := range p.counts {
		mutation := appendNumber(appendNumber(scratch[0][:0], 2, int(pb.MutationProto_PUT)), 8, n)
		b = appendBytes(b, 3, appendBytes(appendNumber(scratch[1][:0], 1, i), 2, mutation))
	}
	p.actions, p.message = b, appendBytes(p.message[:0], 1, b)
	m := new(emptypb.Empty)
	m.ProtoReflect().SetUnknown(p.message)
	return m
}

// inline returns the same request with the cells inside it. gohbase asks for
// this slower form if it is a version whose cell blocks work otherwise, and
// deletions of rows always take it.
func (p *Puts) inline() proto.Message {
	all := &pb.RegionAction{Region: specifier(p.region)}
	rest := p.cells
	for i, n := range p.counts {
		put := &pb.MutationProto{MutateType: pb.MutationProto_PUT.Enum()}
		for range n {
			var c Cell
			c, rest, _ = cutCell(rest)
			put.Row = c.Row
			value := &pb.MutationProto_ColumnValue_QualifierValue{
				Qualifier: c.Qualifier, Value: c.Value, Timestamp: new(uint64(c.Stamp)), DeleteType: deleteTypes[c.Kind],
			}
			put.ColumnValue = append(put.ColumnValue, &pb.MutationProto_ColumnValue{
				Family: c.Family, QualifierValue: []*pb.MutationProto_ColumnValue_QualifierValue{value},
			})
		}
		if p.deletes {
			put.MutateType, put.ColumnValue = pb.MutationProto_DELETE.Enum(), nil
		}
		all.Action = append(all.Action, &pb.Action{Index: new(uint32(i)), Mutation: put})
	}
	return &pb.MultiRequest{RegionAction: []*pb.RegionAction{all}}
}

var deleteTypes = map[Kind]*pb.MutationProto_DeleteType{
	DeleteVersion: pb.MutationProto_DELETE_ONE_VERSION.Enum(),
	DeleteColumn:  pb.MutationProto_DELETE_MULTIPLE_VERSIONS.Enum(),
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
