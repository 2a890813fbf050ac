package tail

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// A model is a writer, a rotator that works step by step, and a sink that stores records by their ids.
type model struct {
	*rig
	t       *rapid.T
	written int
	copying bool // app.log.1 is a copy, and app.log has yet to be truncated
	rotated int
	dropped map[string]bool // lines written between a copying and its truncation
	stored  map[[2]uint64]Record
}

func (m *model) write() {
	m.written++
	text := fmt.Sprintf("line %d\n", m.written)
	if rapid.Bool().Draw(m.t, "indented") {
		text = "\t" + text
	}
	m.append("app.log", text)
	m.dropped[text] = m.copying
}

func (m *model) rotate() {
	if m.copying {
		m.truncate("app.log")
		m.copying = false
		return
	}
	for i := m.rotated; i > 0; i-- {
		m.rename(fmt.Sprint("app.log.", i), fmt.Sprint("app.log.", i+1))
	}
	m.rotated++
	if m.copying = rapid.Bool().Draw(m.t, "copytruncate"); m.copying {
		m.copy("app.log", "app.log.1")
	} else {
		m.rename("app.log", "app.log.1")
		m.append("app.log", "")
	}
}

func (m *model) store(lines []Record) {
	for _, line := range lines {
		id := [2]uint64{line.Origin, uint64(line.Offset)}
		before, replay := m.stored[id]
		if rest, ok := strings.CutPrefix(before.Text, line.Text+"\n"); ok && m.dropped[strings.Split(rest, "\n")[0]+"\n"] {
			before.Text, before.Raw, before.End = line.Text, line.Raw, line.End // the rest of it is in no file now
		}
		if replay && !cmp.Equal(before, line) {
			m.t.Fatalf("a replay differs:\n%s", cmp.Diff(before, line))
		}
		m.stored[id] = line
	}
}

func (m *model) step(action string) {
	switch {
	case action == "write":
		m.write()
	case action == "rotate":
		m.rotate()
	case action == "poll" || m.f == nil:
		m.poll(time.Duration(rapid.IntRange(0, 2).Draw(m.t, "halves")) * defaultWait / 2)
	case action == "read":
		m.store(m.readChunks(1))
	case action == "ack" && len(m.marks) > 0:
		rapid.SampledFrom(m.marks).Draw(m.t, "mark").acked.Store(true)
	case action == "crash":
		m.crash()
	}
}

// In any order of writes, steps of rotation, reads, acks and crashes, each line that the files hold at the end is stored
// exactly once, and no other line more than once.
func TestAnyHistoryStoresEachLineOnce(t *testing.T) {
	actions := strings.Fields("write write write rotate poll poll read read ack crash")
	rapid.Check(t, func(rt *rapid.T) {
		m := &model{rig: newRig(t), t: rt, dropped: map[string]bool{}, stored: map[[2]uint64]Record{}}
		defer m.crash()
		m.cfg.StartsRecord = Java
		m.append("app.log", "")
		for range 30 { // too few for a copy to wait as long as copyWait
			m.step(rapid.SampledFrom(actions).Draw(rt, "action"))
		}
		if m.copying {
			m.rotate()
		}
		m.store(m.take(0))
		m.store(m.take(time.Minute))
		m.wantEachLineOnce(texts(slices.Collect(maps.Values(m.stored))))
	})
}

func (m *model) wantEachLineOnce(records []string) {
	counts := map[string]int{}
	for _, record := range records {
		for line := range strings.Lines(record + "\n") {
			counts[line]++
			if counts[line] > 1 {
				m.t.Fatalf("%q is stored twice", line)
			}
		}
	}
	paths, _ := filepath.Glob(m.path("*"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		m.must(err)
		for line := range strings.Lines(string(text)) {
			if counts[line] == 0 {
				m.t.Fatalf("%q of %s is not stored", line, path)
			}
		}
	}
}
