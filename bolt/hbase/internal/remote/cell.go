package remote

import (
	"encoding/binary"
	"math"
)

// Cells travel beside a call's message, in a block of KeyValues:
//
//	length of the rest (4)  length of the key (4)  length of the value (4)
//	key: length of the row (2)  row  length of the family (1)  family  qualifier  stamp (8)  type (1)
//	value
const (
	keyOverhead = 2 + 1 + 8 + 1
	// CellOverhead is what a cell takes beyond its row, names and value. HBase
	// counts it against the limit on a cell's size.
	CellOverhead = 4 + 4 + 4 + keyOverhead
)

// A Kind says what a cell does.
type Kind byte

// The kinds of cell, by HBase's numbers.
const (
	Put           Kind = 4
	DeleteVersion Kind = 8  // deletes the column's value that has exactly this stamp
	DeleteColumn  Kind = 12 // deletes the column's values up to this stamp
)

// ServerTime is the stamp that a server replaces with its own time.
const ServerTime = math.MaxInt64

// A Cell is a view into a block of cells.
type Cell struct {
	Row, Family, Qualifier, Value []byte
	Stamp                         int64 // milliseconds since 1970
	Kind                          Kind
}

func appendCell(b, row []byte, family, qualifier string, value []byte, stamp int64, kind Kind) []byte {
	keyLen := keyOverhead + len(row) + len(family) + len(qualifier)
	b = binary.BigEndian.AppendUint32(b, uint32(4+4+keyLen+len(value)))
	b = binary.BigEndian.AppendUint32(b, uint32(keyLen))
	b = binary.BigEndian.AppendUint32(b, uint32(len(value)))
	b = binary.BigEndian.AppendUint16(b, uint16(len(row)))
	b = append(b, row...)
	b = append(b, byte(len(family)))
	b = append(b, family...)
	b = append(b, qualifier...)
	b = binary.BigEndian.AppendUint64(b, uint64(stamp))
	b = append(b, byte(kind))
	return append(b, value...)
}

// cutCell decodes the first cell of a block. Each of its slices is clipped, so
// that appending to one cannot damage its neighbours.
func cutCell(b []byte) (c Cell, rest []byte, ok bool) {
	if len(b) < CellOverhead {
		return Cell{}, nil, false
	}
	end := 4 + int64(binary.BigEndian.Uint32(b))
	keyEnd := 12 + int64(binary.BigEndian.Uint32(b[4:]))
	valueEnd := keyEnd + int64(binary.BigEndian.Uint32(b[8:]))
	rowEnd := 14 + int64(binary.BigEndian.Uint16(b[12:]))
	stampAt := keyEnd - 9
	if end > int64(len(b)) || valueEnd > end || rowEnd >= stampAt {
		return Cell{}, nil, false
	}
	familyEnd := rowEnd + 1 + int64(b[rowEnd])
	if familyEnd > stampAt {
		return Cell{}, nil, false
	}
	return Cell{
		Row:       b[14:rowEnd:rowEnd],
		Family:    b[rowEnd+1 : familyEnd : familyEnd],
		Qualifier: b[familyEnd:stampAt:stampAt],
		Stamp:     int64(binary.BigEndian.Uint64(b[stampAt:])),
		Kind:      Kind(b[keyEnd-1]),
		Value:     b[keyEnd:valueEnd:valueEnd],
	}, b[end:], true
}
