package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

// picky steers a probe of that name, and looks after its dead letters.
type picky struct {
	user
	name, files string
	flags       []string
}

func newPicky(u user, name string) picky { return picky{user: u, name: name, files: u.t.TempDir()} }

func (p picky) submit(workers int, options ...string) view.Status {
	p.t.Helper()
	args := []string{"submit", probe(p.t), "--name", p.name, "--workers", strconv.Itoa(workers), "--", "picky", p.files}
	return decode[view.Status](p.user, append(args, options...)...)
}

func (p picky) feed(lines ...string) {
	whole := write(p.t, filepath.Join(p.files, "next"), strings.Join(lines, "\n"))
	if err := os.Rename(whole, filepath.Join(p.files, "input")); err != nil {
		p.t.Fatal(err)
	}
}

func (p picky) set(file string, on bool) {
	if path := write(p.t, filepath.Join(p.files, file), ""); !on {
		_ = os.Remove(path)
	}
}

func (p picky) args(args ...string) []string {
	return slices.Concat([]string{"dead-letters", p.name}, args, p.flags)
}

func (p picky) do(args ...string) string {
	p.t.Helper()
	return p.ok(p.args(args...)...)
}

func (p picky) list(filters ...string) []view.LetterSummary {
	p.t.Helper()
	return decode[[]view.LetterSummary](p.user, p.args(append([]string{"list"}, filters...)...)...)
}

func (p picky) awaitLetters(n int) (list []view.LetterSummary) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("there are %d dead letters", n), func() bool {
		list = p.list()
		return len(list) == n
	})
	return list
}

// mustHaveDone checks that exactly these lines got through, once each.
func (p picky) mustHaveDone(want []string) {
	p.t.Helper()
	data, _ := os.ReadFile(filepath.Join(p.files, "done"))
	if diff := cmp.Diff(want, slices.Sorted(strings.FieldsSeq(string(data)))); diff != "" {
		p.t.Errorf("the processed lines (-want +got):\n%s", diff)
	}
}

func byTime(a, b view.LetterSummary) int { return a.Time.Compare(b.Time) }

func numbered(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf("line-%02d", i))
	}
	return lines
}

func testLettersOnCluster(t *testing.T, u user) {
	p, lines := newPicky(u, "picky"), numbered(40)
	mustSay(t, u.fails(1, p.args("list")...), "never run a topology", "--data-dir")
	big := "\x1b[31m\xff" + strings.Repeat("x", 5<<20) // more than gRPC lets a server receive at once
	if testserver.Long() {
		big += strings.Repeat("x", 58<<20)
	}
	p.feed(append(lines, big)...)
	s := p.submit(2)
	list := p.awaitLetters(41)
	if !slices.IsSortedFunc(list, byTime) ||
		!slices.ContainsFunc(list, func(l view.LetterSummary) bool { return l.Host != list[0].Host }) {
		t.Errorf("want the letters of two hosts, by time:\n%s", view.LetterTable(list))
	}

	u.await(p.name, "all is acked", func(s view.Status) bool { return s.Components[0].Acked == 41 })
	for _, w := range s.Workers {
		signalWorker(t, w, syscall.SIGKILL)
	}
	u.await(p.name, "the workers are back", func(s view.Status) bool {
		return s.WorkersRunning == 2 && s.Workers[0].Restarts > 0 && s.Workers[1].Restarts > 0
	})
	if diff := cmp.Diff(list, p.list()); diff != "" {
		t.Errorf("the letters (-before +after the SIGKILL):\n%s", diff)
	}

	odd := p.list("--reason", "XXXX")[0]
	var value string
	if err := decode[[]topology.DeadLetter](u, p.args("show", odd.ID)...)[0].Decode(&value); err != nil || value != big {
		t.Errorf("the large value came back as %d bytes of %d (%v)", len(value), len(big), err)
	}
	text := p.do("list") + p.do("show", odd.ID, list[0].ID)
	if strings.Contains(text, "\x1b") || strings.Contains(text, password) || len(odd.Preview) > 300 {
		t.Error("an escape, the secret or a whole value got through")
	}
	mustSay(t, p.do("show", "--reason", "line-07"), `Value:     "line-07"`, "judge[", "not today, line-07 ([secret])")
	if n := len(p.list("--reason", password)); n != 0 {
		t.Errorf("a search for the secret finds %d letters", n)
	}
	mustSay(t, u.fails(1, p.args("purge", odd.ID, "mistyped")...), `no dead letter "mistyped"`)
	mustSay(t, p.do("purge", odd.ID), "purged 1 dead letter\n")
	failed := u.run(p.args("replay", "--reason", "line-0")...)
	if failed.code != 1 {
		t.Errorf("a replay whose dead letters fail again gave %+v, want exit status 1", failed)
	}
	mustSay(t, failed.stderr, "10 of 10 dead letters did not succeed")
	again := failed.stdout
	mustSay(t, again, "replayed 10 dead letters: 10 failed again\n")
	if strings.Contains(again, "also stored") {
		t.Errorf("the same dead letters are called new: %s", again)
	}
	mustSay(t, u.ok("status", p.name), "(replay)")

	// Half of the letters are on a host that the next submission has no worker on.
	u.ok("kill", p.name)
	mustSay(t, p.do("replay", "--reason", "line-1"), "10 dead letters queued for the next run: picky is not submitted")
	mustSay(t, p.do("list", "--reason", "line-19"), " queued ")
	mustSay(t, p.do("purge", "--reason", "line-19"), "purged 1 dead letter\n")
	p.set("fixed", true)
	p.submit(1)
	p.awaitLetters(30)
	p.mustHaveDone(lines[10:19])
	mustSay(t, p.do("replay"), "replayed 30 dead letters: 30 succeeded\n")
	p.mustHaveDone(slices.Delete(lines, 19, 20))
	p.awaitLetters(0)
	u.ok("kill", p.name)
}

func testFullStore(t *testing.T, u user) {
	p := newPicky(u, "full")
	p.feed("first")
	p.submit(1, "small")
	p.awaitLetters(1)
	p.feed("second")
	s := u.await(p.name, "the store is full", func(s view.Status) bool { return len(s.Problems) > 0 })
	mustSay(t, s.Table(), "judge[", "the store is full", "topo dead-letters")
	if acked := s.Components[0].Acked; acked > 1 {
		t.Errorf("%d values are acked, but only one is stored", acked)
	}
	mustSay(t, p.do("purge", "--all"), "purged 1 dead letter\n")
	u.await(p.name, "it goes on", func(s view.Status) bool { return len(s.Problems) == 0 && s.Components[0].Acked == 2 })
	mustSay(t, p.do("list"), "second")

	p.set("fixed", true)
	p.set("stuck", true)
	if r := u.run(p.args("replay", "--timeout", "1ms")...); r.code != 1 || r.stdout != "1 dead letter queued\n" {
		t.Errorf("a replay that cannot finish gave %+v", r)
	}
	u.await(p.name, "the replay is stuck", func(s view.Status) bool { return len(s.Problems) > 0 })
	mustSay(t, u.run(p.args("replay", "--timeout", "1ms")...).stderr, "stay queued", "the judge is out")
	mustSay(t, u.run(p.args("purge", "--all")...).stderr, "1 dead letter not purged: a worker has claimed")
	u.ok("deactivate", p.name)
	mustSay(t, p.do("replay"), "queued for the next run: full is inactive")
	u.ok("activate", p.name)
	p.set("stuck", false)
	p.awaitLetters(0)
	p.mustHaveDone([]string{"second"})
	u.ok("kill", p.name)
}

func TestDeadLettersOfAStandaloneTopology(t *testing.T) {
	t.Parallel()
	p, lines := newPicky(user{t: t, nimbus: testserver.FreeAddr(t)}, "picky"), numbered(20)
	p.flags = []string{"--data-dir", filepath.Join(p.files, "my data")}
	start := func(options ...string) *exec.Cmd {
		run := exec.CommandContext(t.Context(), probe(t), append([]string{"picky", p.files}, options...)...)
		if err := run.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = run.Wait() })
		return run
	}

	p.feed(lines...)
	run := start()
	eventually(t, "it has a folder", func() bool { return p.run(p.args("list")...).code == 0 })
	list := p.awaitLetters(20)
	_ = run.Process.Kill()
	_ = run.Wait()

	slices.SortFunc(list, byTime) // the tasks of one worker store theirs in batches
	cut := list[7].Time.Format(time.RFC3339Nano)
	for filters, want := range map[string]int{
		"--to " + cut: 7, "--from " + cut: 13, "--from 7d --component judge": 20, "--to 1h": 0, "--component lines": 0,
		"--limit 3": 3, "--reason LINE-1": 10, list[2].ID + " " + list[3].ID: 2,
	} {
		if got := len(p.list(strings.Fields(filters)...)); got != want {
			t.Errorf("list %s gives %d letters, want %d", filters, got, want)
		}
	}

	p.set("fixed", true)
	mustSay(t, p.do("replay", "--reason", "line-0"), "10 dead letters queued for the next run: nothing seems to run")
	if err := start("once").Wait(); err != nil {
		t.Fatal(err)
	}
	p.mustHaveDone(lines[:10])

	start()
	eventually(t, "the running topology has taken the rest", func() bool {
		return strings.Contains(p.do("replay"), "no dead letters to replay")
	})
	p.mustHaveDone(lines)
}

func TestDeletedFoldersOfLettersComeBackFromTheCheckpointStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, dev := startDev(t, dir)
	p := newPicky(dev, "picky")
	p.feed(numbered(40)...)
	p.submit(2)
	dev.await(p.name, "all is acked", func(s view.Status) bool { return s.Components[0].Acked == 40 })
	loseEach := func(pattern string) {
		t.Helper()
		folders, _ := filepath.Glob(filepath.Join(dir, "supervisor-*", "topologies", pattern))
		if len(folders) != 2 {
			t.Fatalf("the folders are %q", folders)
		}
		for _, folder := range folders {
			if err := os.RemoveAll(folder); err != nil {
				t.Fatal(err)
			}
			if n := len(p.list()); n != 40 {
				t.Errorf("without %s there are %d letters", folder, n)
			}
		}
	}
	loseEach("picky/dead-letters")
	dev.ok("kill", p.name)
	loseEach("picky")
}
