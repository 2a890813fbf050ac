// Package hbase writes tuples to Apache HBase and reads the rows back.
//
// [Bolt] turns each tuple into a [Row], which names its own table, and acks the
// tuple once HBase has confirmed that row. It can create tables on first use,
// split in advance and with a time to live and compression; see [TableSpec].
//
// A failure is one of two kinds. A row that HBase can never store, such as one with a cell over 10 MiB, becomes a dead
// letter, and its neighbours are written. Anything else is an outage or a fault in the set-up, such as a disabled table
// or a missing family: the rows wait, the topology's status shows the cause, and writing resumes when it is fixed.
//
// A tuple may be written more than once, so derive its key from the tuple alone,
// never from a clock or a counter. A replay then overwrites its own row.
//
// [Client] is the bolt's writer, and also lists and scans tables.
//
// There is no support for Kerberos or TLS.
package hbase

import (
	"context"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// A batch is divided among its table's regions, and each call costs its server a
// sync of the log. So batches are large in rows, and bounded in bytes.
const (
	batchRows  = callRows
	batchBytes = 2 << 20
)

// Bolt returns a bolt that stores the row that toRow makes of each tuple. The
// row's memory must not change afterwards. An error from toRow is the tuple's
// outcome: wrap it in [topology.Permanent] for a dead letter.
//
// The bolt starts whether or not HBase is up. Each task writes one batch at a
// time to each table, and to several tables at once.
func Bolt[T any](cfg Config, toRow func(T) (Row, error)) topology.BoltFactory[T, topology.None] {
	batches := bolt.BatchConfig[Row]{
		MaxItems:    batchRows,
		MaxBytes:    batchBytes,
		FlushAfter:  cfg.FlushAfter,
		Destination: func(r Row) string { return canonical(r.Table) },
		Size:        func(r Row) int { return r.size() },
	}
	return bolt.BatchOf(toRow, batches, func(_ context.Context, task topology.Task) (*Client, error) {
		return Open(cfg, task.Logger())
	})
}
