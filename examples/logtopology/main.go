// Logtopology moves logs from Kafka, files, Flume and HTTP into HBase, Elasticsearch, Kafka or SQLite, keeps each
// system's logs apart, and reads them back. It runs standalone or, through `topo submit`, on a cluster.
//
// This file is the whole program. To add logic of your own, copy it into your module and add a bolt in wire.
// docs/logs/README.md is the manual.
package main

import (
	_ "time/tzdata" // so that time zone names work on a host without a zone database

	"github.com/topo/topo/logs"
	"github.com/topo/topo/logs/cli"
	"github.com/topo/topo/topology"
)

// main provides the commands: run, query, check, parse, audit and the others that --help lists.
func main() { cli.Main(wire) }

// wire adds the pipeline that the configuration file describes to t. Each source is read, parsed and cleaned, and each
// sink stores the records of its sources.
//
// Group chooses the task that gets a record. It keeps the record in the worker that read it or, on the way to a Kafka
// sink, in order with the other records of its key.
func wire(t *topology.Topology, cfg *logs.Config, read cli.ReadFunc) {
	records := map[*logs.Source]topology.Stream[logs.Record]{}
	for _, source := range cfg.Sources {
		parsed := source.Parse(t, source.Group(read(source, t)))
		cleaned := source.Clean(t, parsed) // extract, drop, set and mask

		// A bolt of your own goes here:
		//
		//	cleaned = topology.AddBolt(t, source.Name()+".enrich", source.Group(cleaned), bolt.Func(enrich))

		records[source] = cleaned
	}

	for _, sink := range cfg.Sinks {
		var inputs []topology.Input[logs.Record]
		for _, source := range sink.From() {
			inputs = append(inputs, sink.Group(records[source]))
		}
		sink.Write(t, topology.Merge(inputs...))
	}

	if cfg.DeadLetters != nil { // the configuration sends dead letters to a Kafka topic
		cfg.DeadLetters.Write(t)
	}
}
