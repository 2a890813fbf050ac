package tail

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const probe = "GET /health 200"

func probes(n int) string { return strings.Repeat(probe+"\n", n) }

// settle returns all that the follower gives until every wait is over, and acks it.
func (r *rig) settle() (lines []Record) {
	for _, pause := range []time.Duration{0, lineWait, time.Minute, time.Minute} {
		lines = append(lines, r.take(pause)...)
		r.ackAll()
	}
	return lines
}

func (r *rig) needBirthTimes(name string) {
	o, err := open(r.path(name), r.inode(name).number)
	r.must(err)
	defer o.close()
	if birthTime(o.file) == 0 {
		r.Skip("the file system does not say when a file was created")
	}
}

// awaitClockTick returns once a new file is born after all that exist. A file system's clock moves in steps of some
// milliseconds, in which a test can do what takes a rotator a day.
func (r *rig) awaitClockTick() {
	now := func() int64 {
		file, err := os.CreateTemp(r.state, "")
		r.must(err)
		defer file.Close()
		r.must(os.Remove(file.Name()))
		return birthTime(file)
	}
	for first := now(); first != 0 && now() == first; {
		time.Sleep(time.Millisecond)
	}
}

func TestEachPeriodOfIdenticalLinesIsStored(t *testing.T) {
	for _, sizes := range [][]int{{100, 150, 120, 200}, {10, 10, 10}, {1, 1, 2}} {
		for _, name := range []string{"app.log-%d", "app.log-%d.gz"} {
			eachWay(t, func(r *rig, interrupt func()) {
				for period, size := range sizes {
					r.put("app.log", probes(size))
					if got := len(r.settle()); got != size {
						r.Fatalf("%s: period %d of %v has %d records", name, period, sizes, got)
					}
					interrupt()
					r.put(fmt.Sprint("app.log-", period), probes(size))
					if isArchiveName(name) {
						r.compress(fmt.Sprint("app.log-", period), fmt.Sprintf(name, period))
					}
				}
				r.wantLost(0)
			})
		}
	}
}

func TestAPeriodThatIsCopiedOverTheLastOneIsStored(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func()) {
		for period := range 4 {
			r.put("app.log", probes(30))
			if got := len(r.settle()); got != 30 {
				r.Fatalf("period %d has %d records", period, got)
			}
			interrupt()
			r.put("app.log.1", probes(30))
		}
	})
}

func TestAnArchiveBesideALogWithTheSameTextIsAnEarlierPeriod(t *testing.T) {
	for _, size := range []int{30, 50} {
		eachWay(t, func(r *rig, interrupt func()) {
			r.put("app.log", probes(30))
			r.settle()
			interrupt()
			r.put("app.log.gz", pack(r, ".gz", probes(30)))
			r.put("app.log", probes(size))
			if got := len(r.settle()); got != size {
				r.Errorf("%d records, want %d", got, size)
			}
		})
	}
}

// setBack gives a file a time before its creation, as a tool does that keeps the time of the original.
func (r *rig) setBack(name string, to time.Time) {
	r.Helper()
	r.must(os.Chtimes(r.path(name), time.Time{}, to))
}

func TestANewFileThatReusesANameIsReadInFull(t *testing.T) {
	_, job := numbered("job", 40)
	for _, start := range []string{"started\nok\n", job} {
		for name, end := range map[string]func(int) string{
			"same":          func(int) string { return "" },
			"other end":     func(i int) string { return fmt.Sprintln("copied", i) },
			"longer":        probes,
			"longer, timed": func(i int) string { return strings.Repeat("12:00:00\n", i/2) },
		} {
			for _, between := range []string{"a scan", "a run", "a new folder", "a new date"} {
				t.Run(fmt.Sprint(len(start), "/", name, "/", between), func(t *testing.T) {
					r := newRig(t)
					r.cfg.Paths = []string{r.path("in/*")}
					file := "in/job-2026-03-10.log"
					for i := range 3 {
						r.put(file, start+end(i))
						r.needBirthTimes(file)
						r.wantTexts(r.settle(), strings.Split(strings.TrimSpace(start+end(i)), "\n")...)
						if between != "a scan" {
							r.must(r.stop())
						}
						r.remove(file)
						r.awaitClockTick()
						switch between {
						case "a scan":
							r.settle()
						case "a run":
							r.runSettled()
						case "a new folder":
							r.remove("in")
						case "a new date":
							file = fmt.Sprintf("in/job-2026-03-1%d.log", i+1)
						}
					}
					r.wantLost(0)
				})
			}
		}
	}
}

func TestAReusedInodeShowsThatAFileIsNew(t *testing.T) {
	for text, want := range map[string][]string{
		"a\nb\nc\n":       {"a", "b", "c"},
		"a\nb\nother\n":   {"a", "b", "other"},
		"a\nb\nc\nmore\n": {"more"}, // as after two copies by rsync
	} {
		r := newRig(t)
		r.put("export.log", "a\nb\nc\n")
		r.needBirthTimes("export.log")
		r.run("a", "b", "c")
		old := r.inode("export.log").number
		r.remove("export.log")
		r.awaitClockTick()
		r.put("export.log", text)

		// The file system may not reuse the inode, so the saved positions are made to say that it has.
		path := filepath.Join(r.state, "positions.json")
		saved, err := os.ReadFile(path)
		r.must(err)
		member := regexp.MustCompile(fmt.Sprintf(`"inode": ?%d\b`, old))
		if !member.Match(saved) {
			t.Fatalf("the positions lack the inode %d: %s", old, saved)
		}
		r.must(os.WriteFile(path, member.ReplaceAll(saved, fmt.Appendf(nil, `"inode":%d`, r.inode("export.log").number)), 0o600))
		r.wantTexts(r.settle(), want...)
	}
}

func TestALongerCopyContinuesALogWithNoTimestamps(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func()) {
		saves["rsync"](r, "one\ntwo\n")
		r.needBirthTimes("app.log")
		r.wantTexts(r.settle(), "one", "two")
		interrupt()
		r.awaitClockTick()
		saves["rsync"](r, "one\ntwo\nthree\n")
		r.wantTexts(r.settle(), "three")
		interrupt()
		r.remove("app.log")
		r.settle()
		r.awaitClockTick()
		saves["rsync"](r, "one\ntwo\nthree\nfour\n") // the name was seen to be missing
		r.wantTexts(r.settle(), "one", "two", "three", "four")
	})
}

// The archives expire here while the follower still holds the deleted files that they were made from.
func TestIdenticalPeriodsThatAreCompressedInQuickSuccession(t *testing.T) {
	for pattern, scanEvery := range map[string]int{"app.log*": 1, "app.log": 2} {
		r := newRig(t)
		r.cfg.Paths, r.started = []string{r.path(pattern)}, time.Now().Add(-time.Hour)
		r.put("app.log", "")
		r.needBirthTimes("app.log")
		r.poll(0)
		const periods, kept = 12, 3
		got := 0
		for period := range periods {
			r.skipped += 600 * time.Millisecond
			r.put("app.log", probes(5))
			if period%scanEvery == 0 {
				got += len(r.take(0))
				r.ackAll()
			}
			r.awaitClockTick()
			for i := min(period, kept-1); i > 0; i-- {
				r.rename(fmt.Sprintf("app.log.%d.gz", i), fmt.Sprintf("app.log.%d.gz", i+1))
			}
			r.compress("app.log", "app.log.1.gz")
		}
		if got += len(r.settle()); got != 5*periods {
			t.Errorf("%s, with a scan every %d periods: %d records, want %d", pattern, scanEvery, got, 5*periods)
		}
	}
}

func TestAShortFileThatIsRestoredWithItsTimeIsNotStoredAgain(t *testing.T) {
	r := newRig(t)
	written := time.Now().Add(-time.Hour)
	r.put("app.log.1", probes(2))
	r.setBack("app.log.1", written)
	r.needBirthTimes("app.log.1")
	r.run(probe, probe)
	r.remove("app.log.1")
	r.runSettled()
	r.awaitClockTick()
	r.put("app.log.1", probes(2))
	r.setBack("app.log.1", written.Truncate(time.Second))
	r.wantTexts(r.settle())
}

func TestAFolderThatIsRestoredFromACopyIsNotStoredAgain(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("logs/app.log*")}
	old, oldText := numbered("old", 20)
	lines, text := numbered("new", 20)
	for _, folder := range []string{"logs", "copy"} {
		r.put(folder+"/app.log.1", oldText)
		r.put(folder+"/app.log", text)
		if folder == "logs" {
			r.needBirthTimes("logs/app.log")
			r.wantSorted(r.settle(), slices.Concat(old, lines)...)
			r.must(r.stop())
			r.awaitClockTick()
		}
	}
	r.must(os.RemoveAll(r.path("logs")))
	r.rename("copy", "logs")
	r.wantTexts(r.settle())
}

func TestALogThatIsAppendedToOneArchive(t *testing.T) {
	for _, name := range []string{"app.log.old", "app.log.gz"} {
		for _, empty := range []func(*rig, string){(*rig).truncate, (*rig).remove} {
			eachWay(t, func(r *rig, interrupt func()) {
				var got []Record
				var want []string
				for period := range 3 {
					lines, text := numbered(fmt.Sprint(period), 20)
					r.put("app.log", text)
					got = append(got, r.settle()...)
					interrupt()
					late := fmt.Sprint("late ", period)
					r.append("app.log", late+"\n")
					text = r.text("app.log")
					if isArchiveName(name) {
						text = pack(r, ".gz", text)
					}
					r.append(name, text)
					r.touch(name)
					if period == 1 { // the follower comes between the two steps
						got = append(got, r.take(0)...)
					}
					empty(r, "app.log")
					want = slices.Concat(want, lines, []string{late})
				}
				r.wantSorted(append(got, r.settle()...), want...)
				r.wantLost(0)
			})
		}
	}
}

func TestAnEditOfAFileThatHadNoChecksums(t *testing.T) {
	for _, size := range []int{20, 50_000} {
		r := newRig(t)
		lines, text := numbered("a", size)
		r.put("app.log", text)
		r.run(lines...)
		r.must(os.RemoveAll(r.state + "/checksums"))
		r.run()
		saves["rsync"](r, strings.Replace(text, lines[size-5]+"\n", "changed\n", 1)+"new\n")
		r.wantTexts(r.settle(), "changed", "new")
	}
}

func TestMoreRotationsThanFilesAreKeptFailTheRun(t *testing.T) {
	for oldest, fails := range map[string]bool{"1\n2\n": false, "3\n": true} {
		r := newRig(t)
		r.cfg.StopAtEnd = true
		r.put("app.log", "1\n")
		r.run("1")
		r.remove("app.log")
		r.put("app.log.2.gz", pack(t, ".gz", oldest))
		r.put("app.log.1.gz", pack(t, ".gz", "4\n"))
		r.put("app.log", "5\n")
		r.settle()
		if err := r.stop(); strings.Contains(fmt.Sprint(err), "may be missing") != fails {
			t.Errorf("with %q in the oldest archive, the run ends with %v", oldest, err)
		}
		r.run()
	}
}
