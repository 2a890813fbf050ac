package layout

import (
	"fmt"
	"time"
)

// Version is the format version of the rows, documents and SQLite files that
// this release writes, and the highest version that it reads.
const Version = 1

// CheckVersion returns an error for a version that a later release wrote. The
// error's text is meant to follow "X was ".
func CheckVersion(found int64) error {
	if found > Version {
		return fmt.Errorf("written by a newer release of Topo (format %d; this one reads %d): upgrade to read it",
			found, Version)
	}
	return nil
}

// The names of a row's cells in HBase, and of its columns in SQLite.
const (
	JSONCell = "json"
	RawCell  = "raw"
)

// Row is a record as a store holds it.
type Row struct {
	Table string
	Key   []byte
	Time  time.Time // the record's own, for writing only
	JSON  []byte    // the record
	Raw   []byte    // its original bytes; empty if they are not kept

	// Inputs holds the indices, in the sink's claims, of the inputs that may have
	// produced the record. Only writes use it.
	Inputs []int
	// Stamp is when the row arrived. Owner lists the claims on the row in SQLite,
	// or is empty. A scan sets Stamp, and also Owner if it reads the cells. A row
	// that is written with a Stamp keeps both values.
	Stamp time.Time
	Owner string
}

// Size returns the number of bytes that the row carries.
func (r Row) Size() int { return len(r.Key) + len(r.JSON) + len(r.Raw) }

// Scan selects rows of one table. They come in the order of their keys.
type Scan struct {
	Table       string
	Start, Stop []byte    // from Start up to but not including Stop; nil sets no bound
	MinStamp    time.Time // rows with an earlier stamp may be left out, unless they are dated a day after it
	KeysOnly    bool      // the cells may be left out
	OwnFamily   bool      // in HBase, rows that have no cell in the sink's column family are left out
}
