package tail

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Handover lets a spout continue from another spout's positions, so that files are not read again when a spout is
// renamed or split, or when a pattern moves from one spout to another.
//
// At its start the spout takes over the position of each file that it selects, from any spout of the same topology and
// host that no longer selects the file or no longer exists.
type Handover struct {
	// Peers has the Paths and Exclude of each of the topology's other file spouts, by its name.
	Peers map[string]Config
	// Destinations name the places that the records go to. Positions pass only between spouts that share one, or if
	// either names none. That keeps apart two pipelines that use one data folder.
	Destinations []string
	// Formerly lists other folders that hold the durable folders of spouts, as from before a move to a cluster.
	Formerly []string
}

// A donor is another spout whose positions may be taken over.
type donor struct {
	*store
	selects func(name string) bool // nil if the spout no longer exists
}

// takeOver adds to the store the positions that pass to this spout.
func (r *follower) takeOver() error {
	donors, err := r.donors()
	if err != nil {
		return err
	}
	// If a peer still reads a file, this spout must give the file another origin, or their records would share ids.
	claimed := map[uint64]bool{}
	for _, d := range donors {
		for _, p := range d.Files {
			claimed[p.Origin] = claimed[p.Origin] || d.selects != nil && d.selects(p.Name)
		}
	}
	before, err := newPatterns(Config{Paths: slices.Collect(maps.Keys(r.store.Since))})
	if err != nil {
		return err
	}
	for _, d := range donors {
		succeeds := d.selects == nil && d.savedAt.After(r.store.savedAt)
		r.takeFrom(d, func(p *position) bool {
			return r.patterns.selecting(p.Name) != "" && !claimed[p.Origin] && (d.selects == nil || !d.selects(p.Name)) &&
				(succeeds || before.selecting(p.Name) == "") && !r.peerHasPriority(p, donors)
		})
	}
	return nil
}

// peerHasPriority reports whether another spout will take over p. Of the spouts that newly select a file, the one whose
// name sorts first gets the position.
func (r *follower) peerHasPriority(p *position, donors []donor) bool {
	for name, peer := range r.cfg.Handover.Peers {
		known := slices.ContainsFunc(donors, func(d donor) bool {
			return d.selects != nil && d.name() == name && slices.ContainsFunc(d.Files, p.isSameFile)
		})
		if name < r.store.name() && !known && peer.PatternOf(p.Name) != "" {
			return true
		}
	}
	return false
}

func (p *position) isSameFile(q *position) bool {
	return p.Origin == q.Origin || p.Device == q.Device && p.Inode == q.Inode && p.Content.First == q.Content.First
}

func (s *store) name() string { return filepath.Base(filepath.Dir(s.path)) }

// donors returns the positions of the other spouts whose records went to the same place, oldest first.
func (r *follower) donors() (donors []donor, _ error) {
	h, home := r.cfg.Handover, filepath.Dir(filepath.Dir(r.store.path))
	for _, parent := range slices.Concat([]string{home}, h.Formerly) {
		entries, err := os.ReadDir(parent)
		if err != nil && !isAbsent(err) && r.firstRun {
			return nil, fmt.Errorf("look for the positions of earlier runs, without which files would be stored twice: %w", err)
		}
		for _, entry := range entries {
			d := donor{store: storeIn(filepath.Join(parent, entry.Name()))}
			if !entry.IsDir() || d.path == r.store.path {
				continue
			}
			peer, isPeer := h.Peers[entry.Name()]
			if isPeer = isPeer && parent == home; isPeer {
				d.selects = func(name string) bool { return peer.PatternOf(name) != "" }
			}
			if err := d.load(); err != nil && r.firstRun && !isPeer { // the unreadable positions may be this spout's own
				return nil, err
			}
			shared := slices.ContainsFunc(d.Destinations, func(to string) bool { return slices.Contains(h.Destinations, to) })
			if !d.savedAt.IsZero() && (isPeer || shared || len(d.Destinations) == 0 || len(h.Destinations) == 0) {
				donors = append(donors, d)
			}
		}
	}
	slices.SortStableFunc(donors, func(a, b donor) int { return a.savedAt.Compare(b.savedAt) })
	return donors, nil
}

// takeFrom takes over the donor's positions for which passes is true, and what the donor knew about old rotated files.
func (r *follower) takeFrom(d donor, passes func(*position) bool) {
	s, taken := r.store, 0
	for _, p := range d.Files {
		if !passes(p) || slices.ContainsFunc(s.History, func(gone *position) bool { return gone.Origin == p.Origin }) {
			continue
		}
		p.Start, p.Emitted, p.Forgotten = nil, 0, forgotten{} // no checkpoint of this spout has it
		switch i := slices.IndexFunc(s.Files, p.isSameFile); {
		case i < 0:
			s.Files = append(s.Files, p)
		case s.Files[i].Origin == p.Origin && s.Files[i].Offset <= p.Offset:
			s.Files[i] = p
		default:
			continue
		}
		s.takeChecksums(d.store, p.Origin)
		if since, ok := d.Since[p.Pattern]; ok {
			s.Since[r.patterns.selecting(p.Name)] = since
		}
		taken++
	}
	for _, p := range d.History {
		isSame := func(own *position) bool { return own.Origin == p.Origin }
		if passes(p) && !slices.ContainsFunc(s.History, isSame) {
			s.Files = slices.DeleteFunc(s.Files, isSame)
			s.remember(p)
			taken++
		}
	}
	if taken == 0 {
		return
	}
	if d.name() == s.name() && (s.Lineage.empty() || d.Lineage.includes(s.Lineage.revision())) {
		s.Lineage = d.Lineage // the donor is this spout in its former folder, so its checkpoints still apply
	}
	r.advanceLineage()
	s.SkippedFiles = append(s.SkippedFiles, d.SkippedFiles...)
	for folder, until := range d.OldArchives {
		r.skipArchivesIn(folder, until)
	}
	r.skipUntil, r.seenUntil = later(r.skipUntil, d.plainOnlyUntil()), later(r.seenUntil, d.savedAt)
	r.firstRun, r.dirty, r.mustSave = false, true, true
	r.host.Logger().Info("continuing from the positions of another source", "positions", d.path, "files", taken)
}
