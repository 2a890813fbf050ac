package tail

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A watch is a resumed spout whose follower the test drives.
type watch struct {
	*rig
	s *spout
}

func newWatch(r *rig) watch {
	f, err := newFollower(r.cfg, r.state, r, r.now)
	r.must(err)
	_, err = f.resume(nil, nil)
	r.must(err)
	r.f = f
	s := newSpout(f)
	s.start = func() {}
	return watch{r, s}
}

// readNext makes the next batch of the follower the one that Next returns.
func (w watch) readNext() {
	w.s.current, _ = w.f.readNext(nil)
	w.s.taken = 0
}

func (w watch) next(want string) {
	w.Helper()
	line, _, err := w.s.Next(w.Context())
	w.must(err)
	w.wantTexts([]Record{line}, want)
}

// wantBehind checks how many of the spout's partitions are not caught up.
func (w watch) wantBehind(want int) {
	w.Helper()
	var behind []string
	for _, name := range w.s.TaskPartitions() {
		if !w.s.CaughtUp(name) {
			behind = append(behind, name)
		}
	}
	if len(behind) != want {
		w.Fatalf("%d partitions are not caught up, want %d: %.200s", len(behind), want, strings.Join(behind, ", "))
	}
}

func TestAFileIsCaughtUpOnceNextHasGivenItsLastRecord(t *testing.T) {
	r := newRig(t)
	r.append("a", "one\ntwo\n")
	w := newWatch(r)
	w.wantBehind(1)
	w.readNext()
	w.next("one")
	w.poll(time.Second)
	w.wantBehind(1)
	w.next("two")
	w.wantBehind(0)

	r.append("a", "three\n")
	r.rename("a", "a.1")
	r.append("a", "four\n")
	w.poll(time.Second)
	w.wantBehind(2)
	for i, text := range []string{"three", "four"} {
		w.readNext()
		w.next(text)
		w.wantBehind(1 - i)
	}

	r.remove("a.1")
	w.poll(time.Minute)
	w.poll(time.Second)
	w.wantBehind(0)
}

func TestFilesThatAreQueuedAreNotCaughtUp(t *testing.T) {
	r := newRig(t)
	w := newWatch(r)
	const files = 2*fewHeld + 3
	for i := range files {
		r.append(fmt.Sprint(i), fmt.Sprintln("the line of file", i))
	}
	w.poll(time.Second)
	w.poll(time.Hour)
	w.wantBehind(files)
}

func TestAFileThatCannotBeReadIsNotCaughtUp(t *testing.T) {
	r := newRig(t)
	r.append("a", "one\n")
	w := newWatch(r)
	w.readNext()
	w.next("one")
	w.wantBehind(0)

	w.f.files[0].err = syscall.EIO
	w.f.found = problems{r.path("new"): syscall.EMFILE, r.path("b.gz"): errCompressed}
	w.f.publishPartitions()
	w.wantBehind(2)
	w.poll(time.Minute)
	w.wantBehind(0)

	r.skipped += time.Minute // with no poll, as when the disk hangs
	w.wantBehind(1)
}
