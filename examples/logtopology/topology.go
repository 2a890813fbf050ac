package main

import (
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// name is the topology's name: on a cluster unless `topo submit --name` gives another, and within data_dir.
const name = "logtopology"

// A reading adds a source's spout: it is the method Read, ReadOnce or ReadNothing.
type reading func(*logs.Source, *topology.Topology, ...topology.Option) topology.Stream[logs.Record]

// wire adds the pipeline to t: each source is read, parsed and cleaned, and each sink takes the records of its sources.
//
// Group keeps a record in the worker that read it or, on the way to a Kafka sink, in order with the others of its key.
func wire(t *topology.Topology, cfg *logs.Config, read reading) {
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

	if cfg.DeadLetters != nil {
		cfg.DeadLetters.Write(t)
	}
}

// build returns the wired topology of that name.
func build(name string, cfg *logs.Config, read reading, more ...topology.Setting) (*topology.Topology, error) {
	settings, err := cfg.Settings()
	if err != nil {
		return nil, err
	}
	t := topology.New(name, append(settings, more...)...)
	wire(t, cfg, read)
	return t, nil
}
