package tail

import (
	"os"
	"path/filepath"
	"testing"
)

// as makes the rig one of a topology's spouts, which are given by their names and patterns.
func (r *rig) as(name, parent string, spouts map[string]string, destination string) *rig {
	r.state = filepath.Join(parent, name)
	r.must(os.MkdirAll(r.state, 0o700))
	r.cfg.Paths = []string{r.path(spouts[name])}
	r.cfg.Handover = &Handover{Peers: map[string]Config{}, Destinations: []string{destination}}
	for peer, pattern := range spouts {
		if peer != name {
			r.cfg.Handover.Peers[peer] = Config{Paths: []string{r.path(pattern)}}
		}
	}
	return r
}

func TestARenamedSpoutContinues(t *testing.T) {
	r, parent := newRig(t), t.TempDir()
	r.cfg.StartAtEnd = true
	r.put("a.log", "")
	r.as("one", parent, map[string]string{"one": "*.log"}, "db").run()
	var origin uint64
	for i, name := range []string{"one", "two", "one", "three", "three"} {
		r.append("a.log", name+"\n")
		line := r.as(name, parent, map[string]string{name: "*.log"}, "db").run(name)[0]
		if i > 0 && line.Origin != origin {
			t.Errorf("as %s it has another origin", name)
		}
		origin = line.Origin
	}
}

func TestPositionsFollowTheirPatterns(t *testing.T) {
	r, parent := newRig(t), t.TempDir()
	r.put("a.log", "a\n")
	r.put("b.log", "b\n")
	r.as("all", parent, map[string]string{"all": "*.log"}, "db").run("a", "b")
	for _, spouts := range []map[string]string{{"all": "a.log", "new": "b.log"}, {"all": "b.log", "new": "a.log"}} {
		r.append("a.log", "a.log\n")
		r.append("b.log", "b.log\n")
		r.as("all", parent, spouts, "db").run(spouts["all"])
		r.as("new", parent, spouts, "db").run(spouts["new"])
	}
}

func TestTwoSpoutsBothReadOneFile(t *testing.T) {
	r, parent := newRig(t), t.TempDir()
	r.put("a.log", "1\n")
	r.as("old", parent, map[string]string{"old": "*"}, "db").run("1")
	r.append("a.log", "2\n")
	spouts := map[string]string{"x": "*", "y": "*"}
	if r.as("y", parent, spouts, "db").run("1", "2")[0].Origin == r.as("x", parent, spouts, "db").run("2")[0].Origin {
		t.Error("their records have the same ids")
	}
	spouts["a"] = "*"
	r.as("a", parent, spouts, "db").run("1", "2")
	r.as("other", parent, map[string]string{"other": "*"}, "another pipeline's").run("1", "2")
}

func TestPositionsPassFromAnotherDataFolder(t *testing.T) {
	r, standalone, spouts := newRig(t), t.TempDir(), map[string]string{"s": "*"}
	r.put("a.log", "1\n")
	r.as("s", standalone, spouts, "db").run("1")
	r.append("a.log", "2\n")
	r.as("s", t.TempDir(), spouts, "db").cfg.Handover.Formerly = []string{standalone}
	r.run("2")
	r.run()
}
