package tail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestASecondRunReadsOnlyNewLines(t *testing.T) {
	r := newRig(t)
	r.cfg.StopAtEnd = true
	r.append("a", "\ufeffsame\r\n\r\nsame\r\nlast")
	first := r.run("same", "same", "last")
	r.run()
	r.append("a", "\r\nnew\n")
	if line := r.run("new")[0]; line.Origin != first[0].Origin || line.Offset != 23 || first[1].Offset != 11 {
		t.Errorf("%+v after %+v", line, first)
	}
}

func TestRecordsAreTheSameAfterACrash(t *testing.T) {
	r := newRig(t)
	r.cfg.StartsRecord = Java
	r.append("a", "one\nfailed\n\tat a\n")
	r.must(os.Chtimes(r.path("a"), time.Time{}, time.Unix(1e9, 0)))
	before := r.expect(0, "one")
	before = append(before, r.expect(defaultWait, "failed\n\tat a")...) // cut by a pause
	r.append("a", "\tat b\nhal")
	before = append(before, r.expect(0)...)
	before = append(before, r.expect(closedWait, "\tat b", "hal")...)
	r.crash()

	r.append("a", "f\nnew\n")
	r.rename("a", "a.1")
	r.cfg.StopAtEnd = true
	after := r.run("one", "failed\n\tat a", "\tat b", "hal", "f", "new")
	if diff := cmp.Diff(before, after[:4]); diff != "" || before[0].Time.Unix() != 1e9 {
		t.Errorf("the first time is %v; the records changed:\n%s", before[0].Time, diff)
	}
	if last := after[5]; last.Path != r.path("a.1") || !last.Time.After(before[0].Time) {
		t.Errorf("the new record is %+v", last)
	}
}

func TestThePositionStopsAtTheFirstUnackedRecord(t *testing.T) {
	r := newRig(t)
	r.append("a", "1\n2\n3\n4\n")
	r.take(0)
	for _, i := range []int{3, 0, 2} {
		r.marks[i].acked.Store(true)
	}
	r.poll(saveEvery)
	r.crash()
	r.run("2", "3", "4")
}

func TestOneStuckRecordHoldsNoMemoryForLaterOnes(t *testing.T) {
	r := newRig(t)
	r.append("a", strings.Repeat("a line\n", 100_000))
	r.take(0)
	r.marks = r.marks[1:]
	r.ackAll()
	r.poll(0)
	if len(r.f.files[0].pending) != 1 || r.f.files[0].Offset != 0 {
		t.Errorf("%d batches are pending from offset %d", len(r.f.files[0].pending), r.f.files[0].Offset)
	}
}

func TestALiveFileKeepsItsUnfinishedLineWhateverItsClock(t *testing.T) {
	for _, skew := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		r := newRig(t)
		write := func(text string) {
			r.append("a", text)
			r.must(os.Chtimes(r.path("a"), time.Time{}, r.now().Add(skew)))
		}
		write("one\r")
		r.expect(0)
		write("\ntw")
		r.expect(lineWait, "one")
		r.expect(closedWait - lineWait - 1)
		write("o")
		r.expect(1)
		if line := r.expect(closedWait, "two")[0]; line.Time.After(r.now()) {
			t.Errorf("its time %v lies ahead", line.Time)
		}
	}
}

func TestAStackTraceIsNotCutBehindASlowSink(t *testing.T) {
	r := newRig(t)
	r.cfg.StartsRecord = Java
	trace := "failed" + strings.Repeat("\n\tat a.B.c(B.java:1)", chunkBytes/10)
	r.append("a", trace[:len(trace)-9])
	r.poll(0)
	lines := r.readChunks(1)
	r.poll(time.Hour) // and nothing is read
	r.append("a", trace[len(trace)-9:]+"\nnext\n")
	r.poll(time.Hour)
	r.wantTexts(append(lines, r.take(0)...), trace)
	r.expect(defaultWait, "next")
}

func TestABusyFileStarvesNoOther(t *testing.T) {
	r := newRig(t)
	r.append("a", strings.Repeat(strings.Repeat("x", 1023)+"\n", 2048))
	r.poll(0)
	r.readChunks(1)
	r.append("b", "quiet\n")
	r.poll(0)
	if !slices.Contains(texts(r.readChunks(2)), "quiet") {
		t.Error("the quiet file was not read")
	}
}

func TestFollowersShareOneBudgetOfOpenFiles(t *testing.T) {
	const limit, files = 4 * fewHeld, 5 * fewHeld
	shared := &budget{limit: limit}
	rigs := []*rig{newRig(t), newRig(t), newRig(t)}
	for _, r := range rigs {
		r.poll(0)
		r.f.budget = shared
		for i := range files {
			r.append(fmt.Sprint("log", i), "1\n")
		}
		r.poll(0)
	}
	if first, second := rigs[0].f.held, rigs[1].f.held; first+second+rigs[2].f.held != limit || second != fewHeld {
		t.Errorf("they hold %d, %d and %d files", first, second, rigs[2].f.held)
	}
	for _, r := range slices.Backward(rigs) {
		if n := len(r.take(0)); n != files {
			t.Errorf("%d lines were read", n)
		}
		r.poll(linger)
	}
	if held := shared.used.Load(); held != 0 {
		t.Errorf("%d files are still held", held)
	}
}

func TestFilesAtRestCostOnlyAScanNowAndThen(t *testing.T) {
	r := newRig(t)
	r.append("a", "1\n")
	r.expect(0, "1")
	r.append("a", "2\n")
	r.f.poll(events{written: map[string]bool{r.path("a"): true}}) // the event is enough
	r.wantTexts(r.readChunks(9), "2")
	r.ackAll()
	r.poll(linger)
	if next := r.f.nextPoll(false).Sub(r.now()); next != defaultPoll || r.f.held != 0 {
		t.Errorf("the next poll is in %v, and %d files are held", next, r.f.held)
	}
	r.append("a", "3\n") // and so is the poll
	r.skipped += defaultPoll
	r.f.poll(events{})
	r.wantTexts(r.readChunks(9), "3")
}

func TestNothingIsEmittedUntilItsOriginIsSaved(t *testing.T) {
	r := newRig(t)
	r.poll(0)
	r.append("a", "1\n")
	r.must(os.RemoveAll(r.state))
	r.expect(0)
	if r.problem("positions") == nil {
		t.Error("there is no problem")
	}
	r.must(os.Mkdir(r.state, 0o700))
	r.expect(0, "1")
	if r.problem("positions") != nil {
		t.Error("the problem stays")
	}
}

func TestDamagedPositionsStopTheSpout(t *testing.T) {
	r := newRig(t)
	r.append("a", "1\n")
	r.run("1")
	path := filepath.Join(r.state, "positions.json")
	good, err := os.ReadFile(path)
	r.must(err)
	for _, damaged := range []string{
		"", "{}", string(good[:len(good)/2]), string(make([]byte, len(good))),
		strings.Replace(string(good), `"offset":2`, `"offset":-2`, 1), `{"version":1,"files":[null]}`,
	} {
		r.must(os.WriteFile(path, []byte(damaged), 0o600))
		if _, err := newFollower(r.cfg, r.state, r, r.now); !strings.Contains(fmt.Sprint(err), path+" is damaged") {
			t.Errorf("with %.30q: %v", damaged, err)
		}
	}
}

func TestTwoSpoutsCannotSharePositions(t *testing.T) {
	r := newRig(t)
	r.poll(0)
	if _, err := newFollower(r.cfg, r.state, r, r.now); !errors.Is(err, errLocked) {
		t.Errorf("error %v", err)
	}
}

// The checksums are those of zlib's crc32 for "1", "1\n", "1\n2\n" and "1\n2\n3\n".
const savedPositions = `{"version":1,"files":[{"origin":"7","pattern":%q,"name":%[2]q,"path":%[2]q,"device":%d,"inode":%d,
	"content":{"size":6,"head":[2212294583,1733426259,1776384097,2002736344],"first":2212294583,"tail":2002736344},"modified":"2026-03-14T09:00:00Z",
	"offset":2,"stretches":[{"end":4,"time":"2026-03-14T08:00:00Z","path":"/old"}]}]}`

func TestTheStoredFormat(t *testing.T) {
	r := newRig(t)
	r.append("a", "1\n2\n3\n")
	id := r.inode("a")
	saved := fmt.Appendf(nil, savedPositions, r.cfg.Paths[0], r.path("a"), id.device, id.number)
	r.must(os.WriteFile(filepath.Join(r.state, "positions.json"), saved, 0o600))
	want := Record{
		Text: "2", Raw: []byte("2"), Origin: 7, Start: 2, Offset: 2, End: 4, Size: 4,
		Pattern: r.cfg.Paths[0], Path: "/old", Time: time.Date(2026, 3, 14, 8, 0, 0, 0, time.UTC),
	}
	if diff := cmp.Diff(want, r.run("2", "3")[0]); diff != "" {
		t.Error(diff)
	}
}

func (r *rig) inode(name string) inode {
	info, err := os.Stat(r.path(name))
	r.must(err)
	return inodeOf(info)
}

// FuzzPositions runs a follower from any positions that are accepted.
func FuzzPositions(f *testing.F) {
	f.Add(fmt.Sprintf(savedPositions, "*", "a", 1, 1))
	r := newRig(f)
	r.append("a", "1\n2\n3\n")
	id := r.inode("a")
	f.Fuzz(func(t *testing.T, data string) {
		decoded, err := decodePositions([]byte(data))
		positions := decoded.Files
		if err != nil {
			return
		}
		r.TB = t
		for _, p := range positions { // so that it stays within the rig
			p.Name, p.Path, p.Device, p.Inode = r.path("a"), r.path("a"), id.device, id.number
		}
		if (&store{path: filepath.Join(r.state, "positions.json")}).save(positions) != nil {
			return // a time that JSON reads and does not write
		}
		defer r.crash()
		for _, line := range append(r.take(0), r.take(time.Minute)...) {
			if line.Origin == 0 || !strings.HasPrefix("1\n2\n3\n"[line.Offset:], line.Text) {
				t.Fatalf("%+v is not in the file", line)
			}
		}
	})
}
