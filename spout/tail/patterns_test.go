package tail

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestPatterns(t *testing.T) {
	r := newRig(t)
	r.append("app [1].log", "brackets\n")
	r.append("deep/er/\xd3\xc3.log", "deep\n") // a name in GBK
	r.append("deep/x.log.lz4", "\x04\x22\x4d\x18 and its frames\n")
	r.append("deep/gc.log", "left out\n")
	r.append("deep/tmp/x.log", "left out\n")
	r.cfg.Paths = []string{r.path("app [1].log"), r.path("deep/**/*.log*"), r.path("*.txt"), r.path("deep"), r.path("app*")}
	r.cfg.Exclude = []string{"gc.*", "**/deep/tmp/*"}
	r.cfg.StopAtEnd = true
	if lines := r.run("brackets", "deep"); lines[0].Pattern != r.cfg.Paths[0] || lines[1].Pattern != r.cfg.Paths[1] {
		t.Errorf("%+v", lines)
	}
	r.run()
	checked := fmt.Sprint(Check(t.Context(), r.cfg))
	for subject, want := range map[string]string{
		"deep/x.log.lz4": "it is compressed", "*.txt": "no file matches", "deep": "is a folder",
	} {
		if problem := r.problem(r.path(subject)); !strings.Contains(fmt.Sprint(problem), want) ||
			!strings.Contains(checked, want) {
			t.Errorf("%s: the problem is %v and Check says %s; want %q in both", subject, problem, checked, want)
		}
	}
}

func TestAFileThatIsNoLongerSelectedKeepsItsPosition(t *testing.T) {
	r := newRig(t)
	r.append("a", "1\n")
	r.run("1")
	r.append("a", "2\n")
	r.cfg.Exclude = []string{"a"}
	r.run()
	r.cfg.Paths, r.cfg.Exclude = []string{r.path("a")}, nil
	if line := r.run("2")[0]; line.Pattern != r.path("a") {
		t.Errorf("%+v", line)
	}
}

func TestLinksToFolders(t *testing.T) {
	r := newRig(t)
	r.append("store/x.txt", "linked\n")
	r.must(os.Mkdir(r.path("logs"), 0o700))
	r.must(os.Symlink(r.path("store"), r.path("logs/app")))
	r.must(os.Symlink(r.path("logs"), r.path("logs/cycle")))
	r.cfg.Paths = []string{r.path("logs/**/*.txt")}
	r.run()
	r.cfg.Paths = []string{r.path("logs/*/x.txt")}
	r.run("linked")
}
