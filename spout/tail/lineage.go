package tail

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file decides whether the position file belongs with a checkpoint. Origins are random, so with the wrong position
// file the spout would take the files that the state has counted for new ones, and read them again.
//
// Each task puts the revision of its position file into the checkpoint. It does so after each save, and so before it
// emits a record that depends on the save. A position file belongs with a checkpoint if it descends from that revision.

// maxRuns is how many runs a lineage lists.
const maxRuns = 256

// A lineage is the identity and the history of a position file. It is empty until a topology with state has used the
// file. This is a stored format.
//
// A generation begins whenever a file is added, is gone, or is forgotten by checkpoints. A count of generations is not
// enough, because two copies of a position file can both advance. Each run that begins one therefore has a random id.
type lineage struct {
	ID   uint64 `json:"id,string"`
	Runs []run  `json:"runs"` // oldest first
	// Dropped is the last generation of the runs that are no longer listed.
	Dropped int64 `json:"dropped,omitempty"`
}

// A run is one use of a position file, from its load to its last save.
type run struct {
	ID         uint64 `json:"id,string"`
	Generation int64  `json:"generation"` // the last one that it began
}

// A revision identifies one generation of one position file.
type revision struct {
	file uint64
	run  run
}

// revisionFormat is a stored format.
const revisionFormat = "positions %016x run %016x generation %d"

func (v revision) String() string {
	return fmt.Sprintf(revisionFormat, v.file, v.run.ID, v.run.Generation)
}

// revisionPartition names the partition that holds a host's revision as its note. No file has origin 0, so a release
// that knows no revisions takes the partition for a file that is gone.
func revisionPartition(host string) string { return partitionName(0, host) }

func (l *lineage) empty() bool { return len(l.Runs) == 0 }

// revision returns the present revision of a lineage that is not empty.
func (l *lineage) revision() revision { return revision{l.ID, l.Runs[len(l.Runs)-1]} }

// includes reports whether the position file is at revision v, or has been.
func (l *lineage) includes(v revision) bool {
	return l.ID == v.file && (v.run.Generation <= l.Dropped || slices.ContainsFunc(l.Runs, func(r run) bool {
		return r.ID == v.run.ID && r.Generation >= v.run.Generation
	}))
}

// advanceLineage begins a generation, if a topology with state uses the position file or has used it.
func (r *follower) advanceLineage() {
	l := &r.store.Lineage
	if l.empty() {
		if r.resumed {
			*l = lineage{ID: rand.Uint64(), Runs: []run{{r.runID, 1}}}
		}
		return
	}
	if last := l.revision().run; last.ID != r.runID {
		l.Runs = append(l.Runs, run{r.runID, last.Generation})
	}
	l.Runs[len(l.Runs)-1].Generation++
	if len(l.Runs) > maxRuns {
		l.Dropped, l.Runs = l.Runs[0].Generation, l.Runs[1:]
	}
}

// publishRevision puts the revision into later checkpoints. It is called after the position file has been saved.
func (r *follower) publishRevision() {
	if l := &r.store.Lineage; r.resumed && !l.empty() {
		r.host.SetNote(revisionPartition(r.host.HostID()), l.revision().String())
	}
}

// A hostShare is what a checkpoint has of one host, compared with the position file.
type hostShare struct {
	revision *revision // nil if an earlier release wrote the share
	// These say whether the position file knows any of the share's files, and lacks any of those that have records.
	known, unknown bool
}

// hostShares divides a checkpoint by host. The names of its partitions must be valid.
func (r *follower) hostShares(saved map[string]int64, notes map[string]string) map[string]hostShare {
	known := map[uint64]bool{}
	for _, p := range slices.Concat(r.store.Files, r.store.History) {
		known[p.Origin] = true
	}
	for _, t := range r.store.Tombstones {
		known[t.Origin] = true
	}
	shares := map[string]hostShare{}
	for name, offset := range saved {
		origin, host, _ := parsePartitionName(name)
		share := shares[host]
		switch {
		case origin == 0:
			var v revision
			if _, err := fmt.Sscanf(notes[name], revisionFormat, &v.file, &v.run.ID, &v.run.Generation); err == nil {
				share.revision = &v
			}
		case known[origin]:
			share.known = true
		case offset > 0:
			share.unknown = true
		}
		shares[host] = share
	}
	return shares
}

// mayBelongWith is the best that can be said about a checkpoint that has no revisions. It reports whether the position
// file shares a file with the checkpoint or has been used with its state. Earlier releases recorded no state id.
func (s *store) mayBelongWith(shares map[string]hostShare, stateID string) bool {
	hadState := len(s.Tombstones) > 0 || slices.ContainsFunc(s.Files, func(p *position) bool { return p.Start != nil })
	return s.StateID == stateID || s.StateID == "" && hadState ||
		slices.ContainsFunc(slices.Collect(maps.Values(shares)), func(share hostShare) bool { return share.known })
}

// looksOutdated reports whether a position file with no lineage, which lacks a file of the checkpoint, is an outdated copy.
// The other explanation is that it has forgotten the file. A run with state leaves a tombstone then, up to a limit. A run
// without state leaves none, but shows in the files that it has added, and does no harm if no unknown file is there to read.
func (r *follower) looksOutdated() bool {
	s := r.store
	addedWithoutState := func(p *position) bool { return p.Start == nil && !p.Gone }
	if !s.Lineage.empty() || len(s.Tombstones) >= maxTombstones || slices.ContainsFunc(s.Files, addedWithoutState) {
		return false
	}
	known := map[uint64]bool{}
	for _, p := range s.Files {
		known[p.Inode] = true
	}
	return slices.ContainsFunc(r.patterns.find().matches, func(m match) bool { return m.selected() && !known[inodeOf(m.info).number] })
}

// checkLineage returns an error if the position file does not belong with the checkpoint. Otherwise it returns the hosts
// on which the checkpoint saw this position file.
func (r *follower) checkLineage(shares map[string]hostShare, stateID string) (own []string, _ error) {
	s, here := r.store, r.host.HostID()
	cure := func(host string) string {
		return fmt.Sprintf("To continue where the checkpoint left off, copy components/%s/positions.json from the folder of "+
			"the topology that took it, on %s, to %s. That folder is topologies/NAME in a supervisor's folder, or NAME in a "+
			"standalone run's data folder. Then start the topology again, in the same way.", s.name(), host, s.path)
	}
	const startOver = "rename the spout and give its old name to topology.Forget"

	var others []string
	mayBelong := s.mayBelongWith(shares, stateID)
	for _, host := range slices.Sorted(maps.Keys(shares)) {
		share, v := shares[host], shares[host].revision
		outdated := v == nil && share.unknown && (share.known || host == here) && r.looksOutdated()
		mayFit := v == nil && !outdated
		switch {
		case v != nil && s.Lineage.includes(*v), mayFit && share.known:
			own = append(own, host)
		case mayFit && (mayBelong || !share.unknown):
		case host == here || share.known || v != nil && v.file == s.Lineage.ID:
			fault := "lacks some of them, since it is an outdated copy or another topology's"
			if r.firstRun {
				fault = "is missing"
			}
			return nil, fmt.Errorf("the checkpoint has files of this host, and %s, which says what they are, %s, so their "+
				"records would be counted twice\n%s\nTo count them again on purpose, %s", s.path, fault, cure(host), startOver)
		default:
			others = append(others, host)
		}
	}
	if len(own) > 0 || len(others) == 0 {
		return own, nil
	}
	from := strings.Join(others[:min(len(others), 3)], " or ")
	if r.host.MovedFrom(others) {
		return nil, fmt.Errorf("the checkpoint has files of the host %s, but the spout now runs on %s, where it would take them "+
			"for new files and count their records twice\n%s If this host cannot see the files, also pin the spout to that host, "+
			"with topology.OnHost and its labels.\nTo read this host's files as new ones, submit the topology with "+
			"--forget-hosts (Submission.ForgetHosts), or %s", from, here, cure(from), startOver)
	}
	r.host.Logger().Warn("the checkpoint has files of other hosts only, so this host's files are read as new ones: "+
		"if they are the same files, their records are counted twice", "hosts", len(others), "such_as", from)
	return nil, nil
}
