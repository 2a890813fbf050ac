// Package pipeline wires the log pipeline for the workloads that write to a store, and for their limits.
package pipeline

import (
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// A Reader is [logs.Source.Read] or [logs.Source.ReadOnce].
type Reader func(*logs.Source, *topology.Topology, ...topology.Option) topology.Stream[logs.Record]

// Load returns the stages that logtopology runs for a file with one source and one sink.
func Load(path string, read Reader) (*topology.Topology, *logs.Source, error) {
	cfg, err := logs.Load(path)
	if err != nil {
		return nil, nil, err
	}
	settings, err := cfg.Settings()
	if err != nil {
		return nil, nil, err
	}
	t, source, sink := topology.New("bench", settings...), cfg.Sources[0], cfg.Sinks[0]
	sink.Write(t, sink.Group(source.Clean(t, source.Parse(t, source.Group(read(source, t))))))
	return t, source, nil
}
