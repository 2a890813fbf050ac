package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// Handover tells a files source's spout whose positions it may resume from. Those are the positions of a source that
// has been renamed or has given up a pattern, and on a cluster the positions that a standalone run left on the host.
func (c *Locator) Handover(s *source.Source) *tail.Handover {
	h := &tail.Handover{Peers: map[string]tail.Config{}, Formerly: c.StandaloneFolders()}
	for _, other := range c.Sources {
		if in, ok := other.Input.(*source.Files); ok && other != s {
			settings, err := conf.Resolve(in.Settings)
			if err != nil { // the other source's task reports the error, and meanwhile that source keeps all its files
				settings.Config = tail.Config{Paths: []string{"/**"}}
			}
			h.Peers[other.Name] = settings.Config
		}
	}
	for _, sink := range c.Sinks {
		if slices.Contains(sink.From, s) {
			h.Destinations = append(h.Destinations, sink.Destination())
		}
	}
	return h
}

// workersLink returns the path of a link to the data folder that the pipeline has used standalone, or "". A worker
// knows neither the configuration's own path nor the working directory of that run, so the link's name is a hash of the
// configuration's patterns and stores.
func (c *Locator) workersLink() string {
	var parts []string
	for _, src := range c.Sources {
		if in, ok := src.Input.(*source.Files); ok {
			settings, _ := conf.Resolve(in.Settings) // the source's task reports an error
			parts = append(parts, settings.Paths...)
		}
	}
	for _, sink := range c.Sinks {
		parts = append(parts, sink.Destination())
	}
	slices.Sort(parts)
	return inUsersState("standalone-" + sink.ShortHash(parts...))
}

// linkForWorkers lets a worker of the same user find a data folder that data_dir does not name in full.
func (c *Locator) linkForWorkers(d *Folder) {
	if !d.searched {
		return
	}
	if link := c.workersLink(); link != "" && os.MkdirAll(filepath.Dir(link), 0o700) == nil {
		_ = renameio.Symlink(sink.Absolute(d.Path), link) // a pipeline needs no home to run
	}
}

// StandaloneFolders returns the folders in which a standalone run may have left the sources' positions. It returns none
// unless the topology runs on a cluster.
func (c *Locator) StandaloneFolders() (folders []string) {
	if !topology.Submitted() {
		return nil
	}
	dir := c.dataDir.Expanded()
	if !filepath.IsAbs(dir) {
		dir, _ = os.Readlink(c.workersLink()) // or "", which names no folder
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
