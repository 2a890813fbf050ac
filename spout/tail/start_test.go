package tail

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStartAtEndAppliesToTheFirstRunOnly(t *testing.T) {
	r := newRig(t)
	r.cfg.StartAtEnd = true
	r.append("a", "old\nin prog")
	r.append("wide", "\xff\xfeo\x00\n\x00n\x00")
	r.expect(0)
	r.crash() // before any ack
	r.append("a", "ress\n")
	r.append("b", "came while it was down\n")
	r.append("wide", "\n\x00")
	r.run("came while it was down", "in progress", "n")

	r = newRig(t)
	r.cfg.StartAtEnd = true
	r.expect(0) // with no file yet
	r.crash()
	r.append("a", "1\n")
	r.run("1")
}

func (r *rig) flumeLeft(positions map[string]int) {
	var entries []string
	for name, pos := range positions {
		entries = append(entries, fmt.Sprintf(`{"inode":%d,"pos":%d,"file":%q}`, r.inode(name).number, pos, r.path(name)))
	}
	r.cfg.FlumePositionsFile = filepath.Join(r.TempDir(), "taildir_position.json")
	r.must(os.WriteFile(r.cfg.FlumePositionsFile, []byte("["+strings.Join(entries, ",")+"]"), 0o600))
}

func TestItContinuesWhereFlumeStopped(t *testing.T) {
	for pos, want := range map[int][]string{
		0: {"1", "2"}, 2: {"2"}, 4: nil,
		3: {"1", "2"}, 6: {"1", "2"}, // not at a line's end: the file has been truncated
	} {
		r := newRig(t)
		r.append("a", "1\n2\n")
		r.flumeLeft(map[string]int{"a": pos})
		r.run(want...)
		r.must(os.Remove(r.cfg.FlumePositionsFile)) // it is read only once
		r.append("a", "3\n")
		r.run("3")
	}
}

func TestAFileThatWasRotatedAfterFlumeStopped(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		r := newRig(t)
		r.cfg.Paths, r.cfg.StartAtEnd = []string{r.path(pattern)}, true
		r.append("app.log", "1\n2\n")
		r.append("other", "not ours\n")
		r.flumeLeft(map[string]int{"app.log": 2, "other": 0})
		r.rename("app.log", "app.log.1")
		r.append("app.log", "3\n")
		r.run("2", "3")
	}
}

func TestFlumePositionFiles(t *testing.T) {
	for text, good := range map[string]bool{
		"": true, "[]\r\n": true, "\ufeff" + `[{"inode":1,"pos":0,"file":"/a"}]`: true,
		`[{"inode":1,"po`: false, `[{"inode":1,"file":"/a"}]`: false, "\x00\x00": false, "{}": false,
	} {
		r := newRig(t)
		r.append("flume.json", text)
		r.cfg.FlumePositionsFile = r.path("flume.json")
		var err error
		if r.f, err = newFollower(r.cfg, r.state, r, r.now); (err == nil) != good || (Check(t.Context(), r.cfg) == nil) != good ||
			!good && !strings.Contains(err.Error(), "flume.json") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzFlumePositions(f *testing.F) {
	f.Add([]byte(`[{"inode":2496272,"pos":12,"file":"/var/log/app.log"}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		positions, _ := decodeFlumePositions(data)
		for _, p := range positions {
			if *p.Pos < 0 || p.File == "" {
				t.Fatalf("%+v was accepted", p)
			}
		}
	})
}
