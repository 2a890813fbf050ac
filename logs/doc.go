// Package logs is a log pipeline made of Topo components:
//
//	sources ──► parse ──► clean ──► (your own bolts) ──► HBase | SQLite | Elasticsearch | Kafka
//
// [Load] reads a YAML file into sources and sinks. Each of those adds its own stage to a topology and returns an
// ordinary stream of [Record], so any bolt can stand between two stages:
//
//	unparsed := source.Read(t)
//	parsed := source.Parse(t, source.Group(unparsed))
//	sink.Write(t, sink.Group(source.Clean(t, parsed)))
//
// One input record is exactly one row. A record gets its id where it is read, and nothing that places it in a store
// depends on the clock, so a replay overwrites the row and two identical lines stay two rows. A record that cannot be
// parsed or stored becomes a dead letter that holds its original bytes.
//
// [Sink.Open] reads the records back. docs/logs/configuration.md describes the YAML, docs/logs/storage.md the stored rows,
// and examples/logtopology is a whole program.
package logs
