package tail

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// A cut is what a checkpoint holds: positions, and the records that the state has taken.
type cut struct {
	positions map[string]int64
	taken     []string
	notes     map[string]string // of the partitions that SetNote adds, which positions leaves out
}

func (c cut) clone() cut {
	return cut{maps.Clone(c.positions), slices.Clone(c.taken), maps.Clone(c.notes)}
}

// A job plays the engine's part for a rig's followers, and holds them to the rules of topology.Position.
type job struct {
	*rig
	live   cut
	unsent []Receipt // read, and not yet emitted
	texts  []string  // of those
	last   map[string]Receipt
}

func (j *job) tryRestore(from cut) error {
	j.crash()
	f, err := newFollower(j.cfg, j.state, j.rig, j.now)
	j.must(err)
	j.f, j.live, j.unsent, j.texts, j.last = f, from.clone(), nil, nil, map[string]Receipt{}
	saved := from.clone().positions
	for name := range from.notes {
		saved[name] = 1
	}
	j.note = [2]string{}
	own, err := f.resume(saved, from.notes)
	if j.live.positions == nil {
		j.live.positions = map[string]int64{}
	}
	for name, next := range own {
		if next >= 0 && next < from.positions[name] {
			j.Fatalf("%s starts at %d, before the checkpoint's %d", name, next, from.positions[name])
		}
		j.live.positions[name] = next
		if next < 0 {
			delete(j.live.positions, name)
			delete(j.live.notes, name)
		}
	}
	j.takeNote()
	return err
}

func (j *job) takeNote() {
	if j.live.notes == nil {
		j.live.notes = map[string]string{}
	}
	if j.note[0] != "" {
		j.live.notes[j.note[0]] = j.note[1]
	}
}

func (j *job) restore(from cut) { j.Helper(); j.must(j.tryRestore(from)) }

func (j *job) readNext() bool {
	b, ok := j.f.readNext(nil)
	for i, line := range b.lines {
		j.unsent, j.texts = append(j.unsent, b.receipt(i)), append(j.texts, line.Text)
	}
	return ok
}

func (j *job) emit(n int) {
	j.takeNote()
	for ; n > 0 && len(j.unsent) > 0; n-- {
		at := j.unsent[0].Position()
		if at.Next <= j.live.positions[at.Partition] {
			j.Fatalf("%q is at %v, after %d", j.texts[0], at, j.live.positions[at.Partition])
		}
		j.live.positions[at.Partition], j.last[at.Partition] = at.Next, j.unsent[0]
		j.live.taken = append(j.live.taken, j.texts[0])
		j.unsent, j.texts = j.unsent[1:], j.texts[1:]
	}
}

// catchUp lets some time pass, and emits all that there is.
func (j *job) catchUp(after time.Duration) {
	for range 3 {
		for j.poll(after); j.readNext(); {
		}
		after = 0
	}
	j.emit(len(j.unsent))
}

func (j *job) ack() {
	for _, r := range j.last {
		(*spout).Ack(nil, r)
	}
}

func (j *job) commit() cut {
	j.ack()
	j.poll(saveEvery)
	j.takeNote()
	return j.live.clone()
}

func (j *job) wantTaken(want ...string) {
	j.Helper()
	j.catchUp(0)
	if !slices.Equal(j.live.taken, want) {
		j.Fatalf("the state has taken %q, want %q", j.live.taken, want)
	}
}

// In any order of writes, steps of rotation, reads, checkpoints, acks, and restores of any checkpoint, the state takes
// each line that the files hold at the end exactly once, and no other line more than once.
func TestAnyHistoryCountsEachLineOnce(t *testing.T) {
	actions := strings.Fields("write write write rotate poll poll read read emit emit checkpoint ack crash stop older")
	rapid.Check(t, func(rt *rapid.T) {
		m := &model{rig: newRig(t), t: rt, dropped: map[string]bool{}}
		defer m.crash()
		m.cfg.StartsRecord = Java
		m.append("app.log", "")
		j := &job{rig: m.rig}
		j.restore(cut{})
		cuts := []cut{j.live.clone()}
		for range 40 {
			switch action := rapid.SampledFrom(actions).Draw(rt, "action"); action {
			case "read":
				j.readNext()
			case "emit":
				j.emit(rapid.IntRange(1, 3).Draw(rt, "records"))
			case "checkpoint", "ack": // a crash can come between the two
				cuts = append(cuts, j.live.clone())
				if action == "ack" {
					j.ack()
				}
			case "older":
				cuts = cuts[:rapid.IntRange(1, len(cuts)).Draw(rt, "kept")]
				fallthrough
			case "stop":
				m.must(m.stop())
				fallthrough
			case "crash":
				j.restore(cuts[len(cuts)-1])
			default:
				m.step(action)
			}
		}
		if m.copying {
			m.rotate()
		}
		j.catchUp(0)
		j.catchUp(time.Minute)
		m.wantEachLineOnce(j.live.taken)
	})
}

func TestOwnPositionsSeedOnlyTheFirstCheckpoint(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.append("a", "before state\n")
	j.run("before state")
	j.restore(cut{})
	first := j.commit()
	j.append("a", "with state\n")
	j.wantTaken("with state")
	j.commit()
	j.restore(first)
	j.wantTaken("with state")
}

func TestStartAtEndOfANewHostOutlastsARestore(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.cfg.StartAtEnd = true
	elsewhere := partitionName(7, "there")
	from := cut{positions: map[string]int64{elsewhere: 5}}
	j.append("a", "old\n")
	j.restore(from)
	j.append("a", "new\n")
	j.wantTaken("new")
	j.restore(from)
	j.wantTaken("new")
	if j.live.positions[elsewhere] != 5 {
		t.Errorf("another host's file has left the checkpoint: %v", j.live.positions)
	}
}

func TestPositionsFollowAHostThatIsRenamed(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.append("a", "one\n")
	j.restore(cut{})
	j.wantTaken("one")
	j.host = "renamed"
	j.restore(j.commit())
	j.restore(j.commit())
	j.append("a", "two\n")
	j.wantTaken("one", "two")
	if len(j.live.positions) != 1 {
		t.Errorf("the checkpoint has %v for one file", j.live.positions)
	}
}

func TestEventTimeWaitsOnlyForFilesWithABacklog(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.append("done", "one\n")
	j.restore(cut{})
	j.wantTaken("one")
	saved := j.commit().positions
	j.crash()
	j.append("new", "two\n")
	s := j.spout()
	defer s.Close()
	own, err := s.Resume(t.Context(), saved)
	j.must(err)
	_, receipt, err := s.Next(t.Context())
	j.must(err)
	if !maps.Equal(own, map[string]int64{receipt.Position().Partition: 0}) {
		t.Errorf("Resume gave %v, want only %s", own, receipt.Position().Partition)
	}
}

func TestRestoreReportsWhatADeletedFileCannotGiveAgain(t *testing.T) {
	for name, committed := range map[string]bool{"lost": false, "in the checkpoint": true} {
		t.Run(name, func(t *testing.T) {
			j := &job{rig: newRig(t)}
			j.restore(cut{})
			j.append("a", "one\n")
			j.wantTaken("one")
			from := j.commit()
			j.append("a", "two\n\n")
			j.remove("a")
			j.wantTaken("one", "two")
			j.catchUp(lineWait)
			want := len("two\n")
			if committed {
				from, want = j.live.clone(), 0
			}
			j.restore(from)
			j.wantLost(want)
			if len(j.live.positions) > 0 {
				t.Errorf("the checkpoint keeps %v", j.live.positions)
			}
		})
	}
}

func TestRestoreOfAnOlderCheckpointReportsTheFilesDeletedSince(t *testing.T) {
	for kept, lost := range []string{"one\ntwo\n", "two\n", ""} {
		j := &job{rig: newRig(t)}
		j.restore(cut{})
		cuts := []cut{j.commit()}
		j.append("a", "one\n")
		j.wantTaken("one")
		cuts = append(cuts, j.commit())
		j.append("a", "two\n")
		j.wantTaken("one", "two")
		j.remove("a")
		j.catchUp(lineWait)
		cuts = append(cuts, j.commit())
		if len(j.f.files) > 0 {
			t.Fatal("the deleted file is still followed")
		}
		j.restore(cuts[kept])
		j.wantLost(len(lost))
		j.restore(j.commit()) // which has forgotten the file, and adds nothing
		j.wantLost(len(lost))
	}
}

func TestASavepointReportsAFileThatCameAndWentBeforeARestart(t *testing.T) {
	for _, acked := range []bool{true, false} { // at the restart, the file is either a tombstone or still listed
		j := &job{rig: newRig(t)}
		j.append("a", "one\n")
		j.restore(cut{})
		j.wantTaken("one")
		savepoint := j.commit()
		j.append("b", "two\n")
		j.wantTaken("one", "two")
		j.remove("b")
		j.catchUp(lineWait)
		if acked {
			j.commit()
		}
		j.f.save()
		j.restore(j.live.clone())
		later := j.commit()
		j.restore(later)
		j.wantLost(0)
		j.restore(savepoint)
		j.wantLost(len("two\n"))
		j.restore(j.commit())
		j.restore(later)
		j.wantLost(len("two\n"))
	}
}

func TestCheckpointsForgetFilesThatAreLongGone(t *testing.T) {
	const files = maxTombstones + 20
	j := &job{rig: newRig(t)}
	j.restore(cut{})
	for i := range files {
		j.append(fmt.Sprint("log-", i), fmt.Sprintln("line", i))
	}
	j.catchUp(lineWait)
	j.commit()
	for i := range files {
		j.remove(fmt.Sprint("log-", i))
	}
	j.catchUp(lineWait)
	j.catchUp(lineWait)
	j.f.save()
	before := len(j.live.positions)
	for _, name := range (&spout{follower: j.f}).GonePartitions() {
		delete(j.live.positions, name)
	}
	if before != files || len(j.live.positions) != maxTombstones {
		t.Errorf("the checkpoint had %d files, and keeps %d", before, len(j.live.positions))
	}
	j.restore(j.commit())
	j.wantLost(0)
}

func TestCheckpointThatDoesNotFitIsRefused(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.append("a", "one\n")
	j.restore(cut{})
	j.wantTaken("one")
	from := j.commit()
	j.must(os.Remove(filepath.Join(j.state, "positions.json")))
	for want, from := range map[string]cut{
		"positions.json, which says what they are, is missing": from,
		"another kind of spout's":                              {positions: map[string]int64{"orders partition 0": 1}},
	} {
		if err := j.tryRestore(from); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestPositionsThatDoNotGoWithTheCheckpointAreRefusedUntilTheyAreCopied(t *testing.T) {
	for name, c := range map[string]struct{ host, positions, want string }{
		"another folder":                {"here", "none", "is missing"},
		"another host":                  {"there", "none", "files of the host here, but the spout now runs on there"},
		"another run's positions":       {"here", "unrelated", "lacks some of them"},
		"another run's on another host": {"there", "unrelated", "now runs on there"},
		"an old copy":                   {"here", "old", "lacks some of them"},
		"an old copy on another host":   {"there", "old", "lacks some of them"},
	} {
		t.Run(name, func(t *testing.T) {
			j := &job{rig: newRig(t)}
			path := func() string { return filepath.Join(j.state, "positions.json") }
			read := func() []byte {
				data, err := os.ReadFile(path())
				j.must(err)
				return data
			}
			j.append("a", "one\n")
			j.restore(cut{})
			j.wantTaken("one")
			old := read()
			j.append("b", "two\n")
			j.wantTaken("one", "two")
			from, fitting := j.commit(), read()
			j.crash()

			j.state, j.host, j.moved = t.TempDir(), c.host, c.host != "here"
			switch c.positions {
			case "old":
				j.must(os.WriteFile(path(), old, 0o600))
			case "unrelated":
				j.poll(0)
			}
			for range 2 { // a refusal must not change the outcome of the next start
				err := j.tryRestore(from)
				if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "on here, to "+path()) {
					t.Fatalf("got the error %v, want one with %q and the file to copy", err, c.want)
				}
				j.must(j.stop())
			}
			j.must(os.WriteFile(path(), fitting, 0o600))
			j.restore(from)
			j.append("a", "three\n")
			j.wantTaken("one", "two", "three")
		})
	}
}

func TestAHostThatHasStartedOverIsNotRefusedLater(t *testing.T) {
	j := &job{rig: newRig(t)}
	from := cut{positions: map[string]int64{partitionName(7, "there"): 5}}
	j.restore(from)
	j.moved = true
	j.restore(from)
}

func TestPositionsWithoutAStateIDMayHaveForgottenAFile(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.append("a", "one\n")
	j.restore(cut{})
	j.wantTaken("one")
	from := j.commit()
	from.positions[partitionName(7, "here")] = 5
	from.notes, j.f.store.StateID, j.f.store.Lineage = nil, "", lineage{} // as an earlier release left them
	j.f.save()
	j.restore(from)
	j.restore(from)
	j.wantTaken("one")
	j.wantLost(0)
}

var timesSeen = topology.NewState[string, int]("seen")

func TestStateCountsStackTracesOnceThroughCrashesRotationsAndRescales(t *testing.T) {
	r := newRig(t)
	r.cfg.StartsRecord, r.cfg.StopAtEnd = Java, true
	var (
		mu        sync.Mutex
		got, want = map[string]int{}, map[string]int{} // the count that each record last reached
	)
	// run calls before ahead of each record.
	run := func(tasks int, before func(text string) error) error {
		topo := topology.New("t", topology.DataDir(r.state), topology.Logger(r.Logger()),
			topology.CheckpointEvery(time.Millisecond))
		lines := topology.AddSpout(topo, "tail", Spout(r.cfg), topology.MaxPending(50))
		byText := topology.Fields(lines, func(l Record) string { return l.Text })
		topology.AddBolt(topo, "count", byText, bolt.Sink(func(c *topology.Context, l Record) error {
			mu.Lock()
			defer mu.Unlock()
			if err := before(l.Text); err != nil {
				return err
			}
			n := timesSeen.Update(c, l.Text)
			*n++
			got[l.Text] = *n
			return nil
		}), topology.Keep(timesSeen), topology.Tasks(tasks))
		return topology.Run(t.Context(), topo)
	}
	for round, tasks := range []int{2, 5, 3} {
		var texts []string
		for i := range 1000 {
			texts = append(texts, fmt.Sprintf("failure %d of round %d\n\tat Main.main", i, round))
			want[texts[i]] = 1
		}
		r.append("app.log", strings.Join(texts[:500], "\n")+"\n")
		r.rename("app.log", fmt.Sprint("app.log.", 2*round))
		r.append("app.log", strings.Join(texts[500:], "\n")+"\n")
		failures := map[string]bool{texts[250]: true, texts[750]: true}
		r.must(run(tasks, func(text string) error {
			if !failures[text] {
				return nil
			}
			delete(failures, text)
			if text == texts[250] {
				panic("a crash")
			}
			return errors.Join(errors.New("a failure, with a rotation"),
				os.Rename(r.path("app.log"), r.path(fmt.Sprint("app.log.", 2*round+1))))
		}))
		if len(failures) > 0 || !maps.Equal(got, want) {
			t.Fatalf("round %d: %d failures did not occur, and the counts are %.600s", round, len(failures), fmt.Sprint(got))
		}
	}
}

func TestRestoreReadsAgainWhatARunWithoutStateHasFound(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.append("old", "one\n")
	j.restore(cut{})
	j.wantTaken("one")
	saved := j.commit()
	j.crash()

	j.append("new", "two\n")
	s := j.spout()
	_, without, err := s.Next(t.Context())
	j.must(err)
	s.Ack(without)
	j.must(s.Close())

	j.restore(saved)
	j.wantTaken("one", "two")
	for _, with := range j.last {
		if at := without.Position(); with.StableName() != at.Partition || with.Position().Next != at.Next {
			t.Errorf("the record was at %v, and with state is at %v of %q", at, with.Position(), with.StableName())
		}
	}
}

func TestARestoreReadsFromArchivesAndEditedFiles(t *testing.T) {
	j := &job{rig: newRig(t)}
	j.put("app.log", "1\n")
	j.restore(cut{})
	j.wantTaken("1")
	first := j.commit()
	j.append("app.log", "2\n")
	j.wantTaken("1", "2")
	j.compress("app.log", "app.log.1.gz")
	j.put("app.log", "a\nb\nc\n")
	j.restore(first)
	j.catchUp(0)
	slices.Sort(j.live.taken)
	j.wantTaken("1", "2", "a", "b", "c")

	second := j.commit()
	j.put("app.log", "a\nB\nc\n")
	j.wantTaken("1", "2", "a", "b", "c", "B")
	j.restore(second)
	j.wantTaken("1", "2", "a", "b", "c", "B")
	j.wantLost(0)
}
