package tail

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (j *job) positions() []byte {
	data, err := os.ReadFile(filepath.Join(j.state, "positions.json"))
	j.must(err)
	return data
}

// moveTo ends the run, and gives the next one a new folder with a copy of a position file.
func (j *job) moveTo(host string, positions []byte) {
	j.crash()
	j.state, j.host, j.moved = j.TempDir(), host, host != "here"
	j.must(os.WriteFile(filepath.Join(j.state, "positions.json"), positions, 0o600))
}

func TestOnlyThePositionsOfTheCheckpointAreAccepted(t *testing.T) {
	// Each function is called after the file "a" has been read. It returns positions that will lack the file "b".
	for name, wrong := range map[string]func(*job) []byte{
		"an old copy": (*job).positions,
		"an old copy with many gone files": func(j *job) []byte {
			for i := range maxTombstones {
				j.f.store.Tombstones = append(j.f.store.Tombstones, tombstone{Origin: uint64(i + 1)})
			}
			j.f.save()
			return j.positions()
		},
		"an old copy that shares no file": func(j *job) []byte {
			old := j.positions()
			j.remove("a")
			j.catchUp(lineWait)
			j.catchUp(lineWait)
			j.restore(j.commit())
			return old
		},
		"an old copy from a run without state": func(j *job) []byte {
			j.f.store.StateID = ""
			j.f.save()
			return j.positions()
		},
		"an old copy from an earlier release": func(j *job) []byte {
			kept := j.f.store.positionsFile
			j.f.store.StateID, j.f.store.Lineage = "", lineage{}
			j.f.save()
			j.f.store.positionsFile = kept
			return j.positions()
		},
		"a copy that has advanced on its own": func(j *job) []byte {
			fork := &job{rig: newRig(j)}
			fork.moveTo("here", j.positions())
			for i := range 5 {
				fork.append(fmt.Sprint("other", i), fmt.Sprintln("line", i))
			}
			fork.restore(j.commit())
			return fork.positions()
		},
		"another topology's": func(j *job) []byte {
			other := &job{rig: newRig(j)}
			other.append("other", "line\n")
			other.restore(cut{})
			return other.positions()
		},
	} {
		for _, host := range []string{"here", "there"} {
			t.Run(name+"/"+host, func(t *testing.T) {
				j := &job{rig: newRig(t)}
				j.append("a", "one\n")
				j.restore(cut{})
				j.wantTaken("one")
				j.commit()
				positions := wrong(j)
				j.append("b", "two\n")
				j.wantTaken("one", "two")
				from, fitting := j.commit(), j.positions()

				j.moveTo(host, positions)
				if err := j.tryRestore(from); !strings.Contains(fmt.Sprint(err), "twice") {
					t.Fatalf("the restore ends with %v", err)
				}
				j.moveTo(host, fitting)
				j.restore(from)
				j.restore(j.commit())
				j.wantTaken("one", "two")
				if len(j.live.notes) != 1 {
					t.Errorf("the checkpoint has the revisions %v", j.live.notes)
				}
			})
		}
	}
}

func TestAnOutdatedCopyIsRefusedForACheckpointOfTheRelease(t *testing.T) {
	for _, host := range []string{"here", "there"} {
		j := &job{rig: newRig(t)}
		released := func() []byte {
			kept := j.f.store.positionsFile
			j.f.store.StateID, j.f.store.Lineage = "", lineage{}
			j.f.save()
			j.f.store.positionsFile = kept
			return j.positions()
		}
		j.append("a", "one\n")
		j.restore(cut{})
		j.wantTaken("one")
		outdated := released()
		j.append("b", "two\n")
		j.wantTaken("one", "two")
		from, fitting := j.commit(), released()
		from.notes = nil
		delete(from.positions, revisionPartition("here"))

		j.moveTo(host, outdated)
		if err := j.tryRestore(from); !strings.Contains(fmt.Sprint(err), "outdated") {
			t.Fatalf("on %s, the restore ends with %v", host, err)
		}
		j.moveTo(host, fitting)
		j.restore(from)
		j.wantTaken("one", "two")
	}
}

func TestABackupOfThePositionsFitsWhileTheFilesAreTheSame(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.append("a", "one\n")
	j.restore(cut{})
	j.wantTaken("one")
	backup := j.positions()
	j.restore(j.commit())
	j.append("a", "two\n")
	j.wantTaken("one", "two")
	from := j.commit()
	j.moveTo("here", backup)
	j.restore(from)
	j.append("a", "three\n")
	j.wantTaken("one", "two", "three")
}

func TestAHostThatJoinedStaysAfterTheOthersHaveLeft(t *testing.T) {
	first := &job{rig: newRig(t)}
	first.append("a", "one\n")
	first.restore(cut{})
	first.wantTaken("one")
	j := &job{rig: newRig(t)}
	j.host = "there"
	j.restore(first.commit())
	j.moved = true
	j.restore(j.commit())
}

func TestAHandoverKeepsTheCheckpointsOfTheFormerFolder(t *testing.T) {
	j := &job{rig: newRig(t)}
	folder := func() string {
		dir := filepath.Join(t.TempDir(), "lines")
		j.must(os.Mkdir(dir, 0o700))
		return dir
	}
	j.state = folder()
	j.append("a", "one\n")
	j.restore(cut{})
	j.wantTaken("one")
	from := j.commit()
	j.cfg.Handover = &Handover{Formerly: []string{filepath.Dir(j.state)}}
	j.state = folder()
	j.restore(from)
	j.restore(j.commit())
	j.wantTaken("one")
}

func TestALineageIsBoundedAndIncludesItsOldRevisions(t *testing.T) {
	r := &follower{store: &store{}, resumed: true}
	var revisions []revision
	for r.runID = range uint64(maxRuns + 10) {
		r.advanceLineage()
		revisions = append(revisions, r.store.Lineage.revision())
	}
	if l := r.store.Lineage; len(l.Runs) != maxRuns || slices.ContainsFunc(revisions, func(v revision) bool { return !l.includes(v) }) {
		t.Errorf("the lineage is %v", l)
	}
}

func TestGoldenRevisionInACheckpoint(t *testing.T) {
	const name = "file 0000000000000000 on here"
	j := &job{rig: newRig(t)}
	j.moveTo("here", []byte(`{"version":1,"lineage":{"id":"171","runs":[{"id":"205","generation":12}],"dropped":3}}`))
	from := cut{positions: map[string]int64{}, notes: map[string]string{name: "positions 00000000000000ab run 00000000000000cd generation 12"}}
	j.restore(from)
	if j.note != [2]string{name, from.notes[name]} {
		t.Errorf("the next checkpoint has %q", j.note)
	}
}
