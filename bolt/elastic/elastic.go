// Package elastic writes tuples to Elasticsearch 7.10 and later, and to OpenSearch 2 and later.
//
// [Bolt] turns each tuple into a [Document], which names its own index and id, and acks the tuple once the server has
// confirmed that document. A tuple may be written more than once, so derive the index and the id from the tuple alone,
// never from a clock or a counter. A replay then overwrites its own document.
//
// A failure is one of two kinds. A document that cannot be stored, such as one that conflicts with the mapping or whose
// index is closed, becomes a dead letter, and its neighbours are written. Anything else is an outage or a fault in the
// set-up, such as a full disk or a wrong password: the documents wait, the topology's status shows the cause, and
// writing resumes when it is fixed.
//
// [Client] is the bolt's writer, and also makes any other call of the server's JSON API.
package elastic

import (
	"context"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// Each request costs the server a sync of its log, so batches are large. Past a few megabytes, they only strain its
// heap.
const (
	batchDocuments = 5000
	batchBytes     = 4 << 20
)

// Bolt returns a bolt that stores the document that toDocument makes of each tuple. The document's memory must not
// change afterwards. An error from toDocument is the tuple's outcome: wrap it in [topology.Permanent] for a dead letter.
//
// The bolt starts whether or not the server is up. Each task writes one batch at a time to each index, and to several
// indices at once.
func Bolt[T any](cfg Config, toDocument func(T) (Document, error)) topology.BoltFactory[T, topology.None] {
	batches := bolt.BatchConfig[Document]{
		MaxItems:    batchDocuments,
		MaxBytes:    batchBytes,
		FlushAfter:  cfg.FlushAfter,
		Destination: func(d Document) string { return d.Index },
		Size:        Document.size,
	}
	return bolt.BatchOf(toDocument, batches, func(_ context.Context, task topology.Task) (*Client, error) {
		return Open(cfg, task.Logger())
	})
}
