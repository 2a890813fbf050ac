package logs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// handover tells a files source's spout whose positions it may go on from: those of a source that has been renamed or
// has given up a pattern, and on a cluster those that the pipeline left on the host when it ran standalone.
func (s *Source) handover() *tail.Handover {
	h := &tail.Handover{Peers: map[string]tail.Config{}, Formerly: s.config.standaloneFolders()}
	for _, other := range s.config.Sources {
		if in, ok := other.input.(*filesInput); ok && other != s {
			settings, err := conf.Resolve(in.settings)
			if err != nil { // its own task reports that, and it keeps all its files
				settings.Config = tail.Config{Paths: []string{"/**"}}
			}
			h.Peers[other.name] = settings.Config
		}
	}
	for _, sink := range s.config.Sinks {
		if slices.Contains(sink.from, s) {
			h.Destinations = append(h.Destinations, sink.destination())
		}
	}
	return h
}

// destination stands for the place that the sink writes to, whatever the sink is called.
func (s *Sink) destination() string {
	var texts []conf.Text
	switch out := s.output.(type) {
	case *sqliteOutput:
		return shortHash(s.kind, out.place())
	case *kafkaOutput:
		texts = append(slices.Clip(out.brokers), out.topic)
	case *hbaseOutput:
		texts = out.zookeeper
	case *elasticOutput:
		texts = append(slices.Clip(out.urls), out.index)
	}
	parts := []string{s.kind}
	for _, text := range texts {
		parts = append(parts, expanded(text))
	}
	return shortHash(parts...)
}

// standaloneFolders returns, on a cluster, the folders under data_dir that may hold the folders of sources. Only an
// absolute data_dir says where those are.
func (c *Config) standaloneFolders() (folders []string) {
	dir := expanded(c.dataDir)
	if !topology.Submitted() || !filepath.IsAbs(dir) {
		return nil
	}
	topologies, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) {
		return []string{dir} // the spout meets the error again, and refuses a first run
	}
	for _, entry := range topologies {
		folders = append(folders, filepath.Join(dir, entry.Name(), "components"))
	}
	return folders
}
