package hbase

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/topo/topo/bolt/hbase/internal/remote"
)

const (
	maxKey    = math.MaxInt16 // its length is stored in two signed bytes
	maxFamily = math.MaxInt8  // its length is stored in one signed byte
	maxName   = 255           // a table and a namespace are each a folder
	maxCell   = 10 << 20      // a stock server's hbase.server.keyvalue.maxsize
	maxRow    = 64 << 20      // well under the size at which a server hangs up on a call
)

// lastTime is the latest timestamp that is written. Later ones could overflow, or equal remote.ServerTime.
var lastTime = time.Date(9999, time.December, 31, 23, 59, 59, 999e6, time.UTC)

// A Row is a set of cells under one key of one table. Writing it adds or
// replaces those cells and leaves the row's other cells alone.
type Row struct {
	// Table is "name", or "namespace:name".
	Table string
	// Key is 1 to 32,767 bytes long.
	Key []byte
	// Time sets a floor for the cells' stamp, which is the later of Time and
	// the time of the write. So a time to live never runs from before arrival,
	// and a scan with MinStamp t finds every row whose Time is t or later.
	// It may be zero. In a scanned row it is the newest cell's stamp.
	Time time.Time
	// Cells holds at least one cell.
	Cells []Cell
	// Stamp, unless it is zero, is the cells' exact stamp, whatever Time is. A
	// row that is written again with the Time that a scan gave keeps its age.
	Stamp time.Time
	// Withdraw, unless it is zero, first deletes the values of these cells that have exactly this stamp. Use it to
	// replace a value with a stamp in the future, which would otherwise hide the write.
	Withdraw time.Time
}

// A Cell is one column of a row. With its row's key and its names, it may
// take up to 10 MiB.
type Cell struct {
	Family    string
	Qualifier string
	Value     []byte
	// Delete removes the column from the row, in place of writing Value. It also
	// hides a value that is written later with the same stamp.
	Delete bool
}

// size returns the bytes that the row takes in a call.
func (r *Row) size() int {
	n := 0
	for i := range r.Cells {
		n += r.Cells[i].size(r.Key)
	}
	return n
}

func (c *Cell) size(key []byte) int {
	return remote.CellOverhead + len(key) + len(c.Family) + len(c.Qualifier) + len(c.Value)
}

// check returns why HBase could never store the row. It does not check the table's name.
func (r *Row) check() error {
	if err := r.checkKey(); err != nil {
		return err
	}
	if len(r.Cells) == 0 {
		return errors.New("the row has no cells")
	}
	for i := range r.Cells {
		c := &r.Cells[i]
		if err := checkFamily(c.Family); err != nil {
			return err
		}
		if n := c.size(r.Key); n > maxCell {
			return fmt.Errorf("cell %.80q is too large: %d bytes with its key, and HBase's limit is %d (10 MiB)",
				c.Family+":"+c.Qualifier, n, maxCell)
		}
	}
	if n := r.size(); n > maxRow {
		return fmt.Errorf("the row is too large: %d bytes, and the limit is %d (64 MiB)", n, maxRow)
	}
	return nil
}

func (r *Row) checkKey() error {
	if len(r.Key) == 0 || len(r.Key) > maxKey {
		return fmt.Errorf("the row key has %d bytes; HBase takes 1 to %d", len(r.Key), maxKey)
	}
	return nil
}

// addTo adds the row to a call. The server assigns the timestamp unless the row's Time is after now, so that the later
// of two writes wins even if the writers' clocks differ.
func (r *Row) addTo(puts *remote.Puts, now time.Time) {
	stamp := int64(remote.ServerTime)
	switch {
	case !r.Stamp.IsZero():
		stamp = millis(r.Stamp)
	case !r.Time.IsZero() && millis(r.Time) > now.UnixMilli():
		stamp = millis(r.Time)
	}
	for i := range r.Cells {
		cell := &r.Cells[i]
		if !r.Withdraw.IsZero() {
			puts.AddCell(remote.DeleteVersion, r.Key, cell.Family, cell.Qualifier, nil, millis(r.Withdraw))
		}
		if cell.Delete {
			puts.AddCell(remote.DeleteColumn, r.Key, cell.Family, cell.Qualifier, nil, stamp)
		} else {
			puts.AddCell(remote.Put, r.Key, cell.Family, cell.Qualifier, cell.Value, stamp)
		}
	}
	puts.EndRow()
}

func checkFamily(name string) error {
	if len(name) == 0 || len(name) > maxFamily {
		return fmt.Errorf("family %.80q has %d bytes; HBase takes 1 to %d", name, len(name), maxFamily)
	}
	illegal := func(r rune) bool { return r == ':' || r == '/' || r == '\\' || unicode.IsControl(r) }
	if name[0] == '.' || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("family %q may not start with a dot, or hold a colon, a slash or a control character", name)
	}
	return nil
}

// checkTableName returns why table is not a legal "name" or "namespace:name"
// for a user's table, or nil.
func checkTableName(table string) error {
	namespace, name, qualified := strings.Cut(table, ":")
	if !qualified {
		namespace, name = remote.DefaultNamespace, table
	}
	// HBase checks UTF-16 code units, and so refuses every letter that needs two.
	word := func(r rune) bool {
		return r == '_' || r <= math.MaxUint16 && (unicode.IsLetter(r) || unicode.IsDigit(r))
	}
	var fault string
	switch {
	case name == "" || namespace == "":
		fault = "the name or the namespace is empty"
	case len(name) > maxName || len(namespace) > maxName:
		fault = fmt.Sprintf("the name or the namespace is over %d bytes", maxName)
	case strings.ContainsFunc(namespace, func(r rune) bool { return r >= utf8.RuneSelf || !word(r) }):
		fault = "a namespace has only ASCII letters, digits and _"
	case strings.ContainsFunc(name, func(r rune) bool { return r != '-' && r != '.' && !word(r) }):
		fault = "a name has only letters, digits, _, - and ."
	case name[0] == '-' || name[0] == '.':
		fault = "a name may not start with - or ."
	case namespace == "hbase" || namespace == "zookeeper" || name == "zookeeper":
		fault = "HBase keeps it for itself"
	default:
		return nil
	}
	return fmt.Errorf("table name %.80q is illegal: %s", table, fault)
}

// canonical returns the one spelling of a table's name that HBase looks up.
func canonical(table string) string {
	if name, ok := strings.CutPrefix(table, remote.DefaultNamespace+":"); ok && !strings.Contains(name, ":") {
		return name
	}
	return table
}

// millis returns t as a timestamp, clamped to what HBase can store.
func millis(t time.Time) int64 {
	switch seconds := t.Unix(); {
	case seconds < 0:
		return 0
	case seconds > lastTime.Unix():
		return lastTime.UnixMilli()
	}
	return t.UnixMilli()
}
