package tail

import (
	"os"
	"strings"
	"testing"
	"time"
)

func needProc(t *testing.T) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("writers cannot be seen on this system")
	}
}

func (r *rig) writer(name string) *os.File {
	w, err := os.OpenFile(r.path(name), os.O_WRONLY|os.O_APPEND, 0)
	r.must(err)
	r.Cleanup(func() { _ = w.Close() })
	return w
}

func TestALineWaitsForAsLongAsItsFileIsOpenForWriting(t *testing.T) {
	needProc(t)
	r := newRig(t)
	r.put("app.log", "1\nha")
	w := r.writer("app.log")
	r.expect(0, "1")
	r.expect(24 * time.Hour)
	r.ackAll()
	r.poll(linger)
	if r.f.held != 0 || r.f.nextPoll(false).Sub(r.now()) != defaultPoll {
		t.Error("the unfinished line keeps the follower busy")
	}
	r.append("app.log", "lf\nunended")
	r.expect(0, "half")
	r.rename("app.log", "app.log.1")
	r.expect(time.Hour)
	r.must(w.Close())
	r.expect(lineWait, "unended")
}

func TestStopAtEndTakesAnUnfinishedLineOnlyFromAFileThatIsDone(t *testing.T) {
	needProc(t)
	for _, c := range []struct {
		name, text string
		age        time.Duration
		open, take bool
	}{
		{name: "app.log", text: "half"},
		{name: "app.log", text: `{"a":{"b":1}`},
		{name: "app.log", text: "half", age: 24 * time.Hour, open: true},
		{name: "app.log", text: strings.Repeat("x", bufferBytes), age: closedWait},
		{name: "app.log", text: "saved", age: closedWait, take: true},
		{name: "app.log", text: `{"a":{"b":1}}`, take: true},
		{name: "app.log", text: "\ufeffsaved", take: true},
		{name: "app.log.1", text: "rotated", take: true},
		{name: "table.csv", text: "1,2", take: true},
		{name: "table.csv", text: "1,2", open: true},
	} {
		r := newRig(t)
		r.cfg.StopAtEnd = true
		r.put(c.name, c.text)
		if c.open {
			r.writer(c.name)
		}
		if lines := r.take(c.age); len(lines) == 1 != c.take || !r.f.done() {
			t.Errorf("%.60v gives %.20q", c, texts(lines))
		}
		r.ackAll()
		r.must(r.stop())
		if !c.take {
			r.append(c.name, "}\n")
			r.run(c.text + "}")
		}
	}
}

func TestAnUnfinishedLineHoldsUpOnlyItsOwnRecord(t *testing.T) {
	r := newRig(t)
	r.cfg.StartsRecord = Java
	r.append("a", "whole\nfailed wi")
	r.expect(0)
	first := r.expect(defaultWait, "whole")
	r.append("a", "th\n\tat a.B.")
	r.expect(0)
	r.expect(lineWait)
	r.append("a", "c()\n")
	r.expect(0)
	r.expect(defaultWait, "failed with\n\tat a.B.c()")
	r.crash()
	if again := r.expect(0, "whole", "failed with\n\tat a.B.c()"); !again[0].Time.Equal(first[0].Time) {
		t.Errorf("%+v is replayed as %+v", first[0], again[0])
	}
}

func TestALineThatNeverEndsKeepsThePositionsShort(t *testing.T) {
	r := newRig(t)
	for range 20 {
		r.append("a", ".")
		r.expect(defaultWait)
	}
	if n := len(r.f.files[0].Segments); n > 3 {
		t.Errorf("there are %d stretches", n)
	}
}
