// Package sink writes records to the pipeline's stores, and maintains what it has written.
//
// A [Sink] has one [Output]: [HBase], [SQLite], [Elastic] or [Kafka]. The files that are named after a store hold its
// settings, its encoder and its bolt. The other files serve several stores: retention decides whose records a sink may
// expire, remask rewrites stored records, and audit lists them.
//
// # Adding a kind of sink
//
// kafka.go is the shortest model to copy. docs/connectors/writing-a-sink.md has the rules for writing to a store.
//
//  1. Write the function that reads the settings, and add it to the table outputs in sink.go. It reads each key, then
//     calls [conf.Map.Close] to refuse unknown keys, and then [conf.Validate]. The overview of package [conf] explains
//     these calls.
//  2. Implement [Output]. No method has a default, so the compiler lists what is missing. The comments of Readable,
//     Audit and remask say what to do for a store that cannot be read back or changed.
//  3. Expand variables with [conf.Resolve] inside the bolt's factory, which runs on the worker that has them.
//  4. In the encoder, apply the sink's `systems` with [record.Record.MakeStorable] or [record.Systems.Apply]. Nothing
//     else applies them. [record.Record.AppendJSON] writes the record's JSON form.
//  5. If the store expires records, implement agingOutput (retention.go). If it keeps them in tables, also implement
//     tableOutput (retention_rows.go) and [Rewritable].
//  6. If some configurations of the store are harmful, add a check like [Sink.Feeds] or [Sink.CheckSources].
//  7. Run the conformance suite, as bolt/sinktest/sqlite_test.go does. Describe the keys in docs/logs, and add the kind
//     to the comment of logs.Sink.Kind.
package sink
