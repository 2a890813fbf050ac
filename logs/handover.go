package logs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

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

// signpost returns the path of a link to the data folder that the pipeline has used standalone, or "". A worker knows
// neither the configuration's own path nor the working directory of that run, so the name follows from the content.
func (c *Config) signpost() string {
	var parts []string
	for _, source := range c.Sources {
		if in, ok := source.input.(*filesInput); ok {
			settings, _ := conf.Resolve(in.settings) // its own task reports an error
			parts = append(parts, settings.Paths...)
		}
	}
	for _, sink := range c.Sinks {
		parts = append(parts, sink.destination())
	}
	slices.Sort(parts)
	return inUsersState("standalone-" + shortHash(parts...))
}

// leaveSignpost lets a worker of the same user find a data folder that data_dir does not name in full.
func (c *Config) leaveSignpost(d *dataFolder) {
	if !d.roams {
		return
	}
	if link := c.signpost(); link != "" && os.MkdirAll(filepath.Dir(link), 0o700) == nil {
		_ = renameio.Symlink(absolute(d.path), link) // a pipeline needs no home to run
	}
}

// standaloneFolders returns, on a cluster, the folders that may hold the folders of the sources from a standalone run.
func (c *Config) standaloneFolders() (folders []string) {
	if !topology.Submitted() {
		return nil
	}
	dir := expanded(c.dataDir)
	if !filepath.IsAbs(dir) {
		dir, _ = os.Readlink(c.signpost()) // or "", which names no folder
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
