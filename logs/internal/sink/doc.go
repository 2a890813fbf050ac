// Package sink writes records to the pipeline's stores, and maintains what it has written.
//
// A [Sink] has one [Output]: [HBase], [SQLite], [Elastic] or [Kafka]. The files that are named after a store hold its
// settings, its encoder and its writer, which package logs fits into a bolt. The other files serve several stores:
// retention decides whose records a sink may expire, remask rewrites stored records, and audit lists them.
package sink
