package tail

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/printable"
)

// This file handles a live log that was deleted or truncated while the spout was stopped, and has no successor. Nothing
// on the disk says whether lines were added to it first. The same happens to each file that is deleted from a drop
// folder after it has been loaded, so it is never a run's error, and counts as lost data only if the log was growing.

// growingFor is how long after its last write a log that has grown still counts as growing.
const growingFor = 24 * time.Hour

// markLiveLogs sets mayVanish for each loaded file whose period was not known to be over when the last run ended.
func (r *follower) markLiveLogs() {
	paths, series := map[string]bool{}, make([]string, len(r.files))
	latest := map[string]time.Time{} // by series, such as that of app-2026-03-14.log
	for i, f := range r.files {
		paths[f.Path], series[i] = true, f.Path
		if s, ok := schemeOf("", f.Pattern, f.Path, true); ok {
			series[i] = s.path
		}
		latest[series[i]] = later(latest[series[i]], f.Modified)
	}
	for i, f := range r.files {
		folder, name := filepath.Split(f.Path)
		// A file that was rotated before the first run has only its name to show for it, as app-1.log beside app.log.
		rotated := !f.Grew && slices.ContainsFunc(originals(name), func(log string) bool {
			return paths[folder+log] && serialWithin(name, log) != ""
		})
		f.mayVanish = !rotated && !f.Modified.Before(latest[series[i]]) && !isBackupName(name) && !f.onlyRepeats()
	}
}

// noteVanished records that a log which is not closed has been given up, if this run has never seen it.
func (c *scan) noteVanished(f *file) {
	if !f.mayVanish {
		return
	}
	c.host.Add(vanishedFiles, 1)
	if !f.Grew && f.finished() {
		c.loaded = append(c.loaded, f.Name)
		return
	}
	c.vanished = append(c.vanished, f.Name)
	if f.Grew && c.seenUntil.Sub(f.Modified) < growingFor {
		c.host.Add(lostUnseen, 1)
		f.Vanished, c.dirty = true, true
	}
}

// reportVanished logs the files that the scan has found to have vanished. Those that were read whole and were never
// seen to grow, as in a drop folder, get no warning.
func (c *scan) reportVanished() {
	if len(c.loaded) > 0 {
		c.host.Logger().Info("files that had been read to their end are gone", "paths", printable.List(c.loaded, 10))
	}
	if len(c.vanished) == 0 {
		return
	}
	c.host.Logger().Warn("files were deleted or truncated while they were not being followed, and no rotated copy was found: "+
		"if lines were added to them in that time, those lines are lost", "paths", printable.List(c.vanished, 10))
}
