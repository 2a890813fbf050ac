package tail

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// rotateTo moves a log to a name, and compresses it if that is an archive's.
func (r *rig) rotateTo(log, name string) {
	r.Helper()
	if isArchiveName(name) {
		r.compress(log, name)
		return
	}
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	r.rename(log, name)
}

// runInAnyOrder is a whole run whose records may come in any order.
func (r *rig) runInAnyOrder(want ...string) {
	r.Helper()
	got := texts(append(r.take(0), r.take(lineWait)...))
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		r.Errorf("records %.40q, want %.40q", got, want)
	}
	r.ackAll()
	r.must(r.stop())
}

func TestASchemeIsLearnedFromTheFirstRotatedFile(t *testing.T) {
	for _, c := range []struct{ log, form, other string }{
		{"app.log", "archived/app-2026-03-14.#.zip", "archived/job-2026-03-14.3.zip"},
		{"app.log", "app.2026-03-14.#.gz", "app.2026-03-14.x.gz"},
		{"app.log", "app.2026-03-1#.txt", "app.2026-03-13.csv"},
		{"app.log", "app.03-1#-2026.txt", "app2.03-13-2026.txt"},
		{"app.log", "2026-03-1#/app.log", "2026-03-13/job.log"},
		{"app.log", "archive/2026-03-1#/app.log", "archive/other/app.log"},
		{"app.log", "2026/0#/shop-1#.txt", "2026/03/job-13.txt"},
		{"app.log", "web1-2026-03-1#.txt", "web2-2026-03-13.txt"},
		{"app.log", "app-8080-2026-03-1#.txt", "app-8081-2026-03-13.txt"},
		{"app.log", "web1.#.txt", "web2.3.txt"},
		{"app.log", "old/web1/app.#.txt", "old/web2/app.3.txt"},
		{"app.log", "2026/web1/app.#.txt", "2026/web2/app.3.txt"},
		{"app.log", "app#.txt", "job3.txt"},
		{"app.log", "app.03-1#.0.txt", "job.03-13.0.txt"},
		{"worker1.log", "worker1.#.txt", "worker2.3.txt"},
		{"worker-1.log", "worker-2026-03-1#-1.txt", "worker-2026-03-13-2.txt"},
		{"node1/app.log", "node1/app.#.txt", "node2/app.3.txt"},
		{"logs/app.log", "old/app.#.txt", "old/app.3.3.txt"},
	} {
		t.Run(c.form, func(t *testing.T) {
			r := newRig(t)
			r.cfg.Paths = []string{r.path(c.log)}
			name := func(i int) string { return strings.ReplaceAll(c.form, "#", strconv.Itoa(i)) }
			r.put(c.log, "before the first run\n")
			r.rotateTo(c.log, name(0))
			r.put(c.log, "1\n")
			r.run("1")
			for i, text := range []string{"1\n2\n", "3\n", "4\n"} {
				r.put(c.log, text)
				r.rotateTo(c.log, name(i+1))
			}
			r.put("other", "of another program\n")
			r.rotateTo("other", c.other)
			r.put(c.log, "5\n")
			r.runInAnyOrder("2", "3", "4", "5")
			r.runInAnyOrder()
			r.wantLost(0)
		})
	}
}

func TestASchemeHoldsForEachLogThatIsSelected(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("job-*.log")}
	r.put("job-1.log", "1\n")
	r.run("1")
	r.rotateTo("job-1.log", "done/job-1.txt")
	r.put("done/job-2.txt", "2\n")
	if got := r.run("2")[0].Path; got != r.path("job-2.log") {
		t.Errorf("the path is %s", got)
	}
}

func TestALinkThatIsPointedAtOneFileAfterAnother(t *testing.T) {
	for form, want := range map[string][]string{
		"real/app-2026-03-1#.log": {"2", "3", "4"},
		"real/2026/0#/access.log": {"2", "3", "4"},
		"real/app.log.#":          {"2", "3", "4"},
		"real/worker-#.log":       {"4"},
		"node#/app.log":           {"4"},
	} {
		t.Run(form, func(t *testing.T) {
			r := newRig(t)
			r.cfg.Paths = []string{r.path("current")}
			for i := range 5 {
				name := strings.ReplaceAll(form, "#", strconv.Itoa(i))
				r.put(name, fmt.Sprintln(i))
				r.must(os.Symlink(name, r.path("next")))
				r.rename("next", "current")
				if i == 1 {
					r.run("1")
				}
			}
			r.runInAnyOrder(want...)
		})
	}
}

// restore puts copies with new times in the place of some files, as cp does.
func (r *rig) restore(names ...string) {
	r.Helper()
	for _, name := range names {
		r.copy(name, name+".restored")
	}
	for _, name := range names {
		r.rename(name+".restored", name)
		r.touch(name)
	}
}

func TestAnOldFileIsNotStoredWhenItGetsANewTime(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		r := newRig(t)
		r.cfg.Paths, r.cfg.StartAtEnd = []string{r.path(pattern)}, pattern == "app.log*"
		r.put("app.log.2.gz", pack(t, ".gz", "before the first run\n"))
		r.put("app.log", "")
		r.run()
		r.put("app.log", "12:00:00 1\n")
		r.run("12:00:00 1")
		r.rename("app.log.2.gz", "app.log.3.gz")
		r.restore("app.log", "app.log.3.gz")
		r.put("app.log.1.gz", pack(t, ".gz", "2\n"))
		r.runInAnyOrder("2")
		r.runInAnyOrder()
	}
}

func TestAnOldFileIsNotStoredIfItIsRestoredBeforeItsSchemeIsKnown(t *testing.T) {
	for _, form := range []string{"archived/app-2026-03-14.#.zip", "app.2026-03-1#.txt", "2026-03-1#/app.log"} {
		r := newRig(t)
		r.cfg.Paths = []string{r.path("app.log")}
		name := func(i int) string { return strings.ReplaceAll(form, "#", strconv.Itoa(i)) }
		r.put("app.log", "before the first run\n")
		r.rotateTo("app.log", name(0))
		r.put("app.log", "1\n")
		r.run("1")
		for i, text := range []string{"1\n2\n", "3\n"} {
			r.put("app.log", text)
			r.rotateTo("app.log", name(i+1))
		}
		r.restore(name(0))
		r.runInAnyOrder("2", "3")
	}
}

func TestALogThatRepeatsAnOldFileIsStored(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("job.log")}
	r.put("job.log.1", "done\n")
	r.put("job.log", "")
	r.run()
	r.rename("job.log.1", "job.log.2")
	r.put("job.log.1", "done\n")
	r.run("done")
	r.rename("job.log.1", "job.log.2")
	r.put("job.log.1", "done\n")
	r.run("done")
}
