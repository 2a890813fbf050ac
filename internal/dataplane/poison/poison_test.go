package poison_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/topology"
)

// service runs a program, and keeps what all its runs have printed.
type service struct {
	program
	t       *testing.T
	printed map[string]bool
	log     bytes.Buffer // of the last run
}

func newService(t *testing.T, p program) *service {
	p.Dir = t.TempDir()
	return &service{program: p, t: t, printed: map[string]bool{}}
}

func (s *service) folder() string { return filepath.Join(s.Dir, "data", "test") }

// run runs the program once, and kills it if it blocks. It reports whether the run finished.
func (s *service) run() (finished bool) {
	text, err := json.Marshal(s.program)
	if err != nil {
		s.t.Fatal(err)
	}
	s.log.Reset()
	cmd := exec.CommandContext(s.t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), programVar+"="+string(text), "GORACE=atexit_sleep_ms=0"), &s.log
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		s.printed[lines.Text()] = true
		finished = finished || lines.Text() == "finished"
		if lines.Text() == "blocked" {
			_ = cmd.Process.Kill() // Wait tells how it ended
		}
	}
	return cmd.Wait() == nil && finished
}

// restartUntilFinished allows for more deaths than the usual five for each bad record: on a busy machine a prompt death
// can look like a slow one, which is weaker evidence.
func (s *service) restartUntilFinished() {
	s.t.Helper()
	for deaths := range 16 {
		if s.run() {
			s.t.Log("deaths:", deaths)
			return
		}
	}
	s.t.Fatalf("it still dies:\n%.3000s", &s.log)
}

// wantLetters checks that the dead letters are those of the given records, and that every other has reached the sink.
func (s *service) wantLetters(reason string, want ...int) {
	s.t.Helper()
	var got []int
	for l, err := range topology.ReadDeadLetters(s.folder()) {
		var r record
		if err == nil && s.Where == "timer" {
			err = l.Decode(&r.N)
		} else if err == nil {
			err = l.Decode(&r)
		}
		if err != nil || !strings.Contains(l.Error, "kills the worker's process") || !strings.Contains(l.Error, reason) {
			s.t.Errorf("got the dead letter %q and the error %v, want one that says %q", l.Error, err, reason)
		}
		got = append(got, r.N)
	}
	slices.Sort(got)
	if !slices.Equal(slices.Compact(got), want) {
		s.t.Errorf("got the dead letters of %v, want %v", got, want)
	}
	for n := range records {
		if !s.printed[fmt.Sprint(n)] && !slices.Contains(want, n) {
			s.t.Errorf("record %d is lost", n)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(s.folder(), "running*")); left != nil {
		s.t.Errorf("a clean end has left %q", left)
	}
}

func TestARecordThatKillsTheProcessBecomesADeadLetter(t *testing.T) {
	for p, reason := range map[program]string{
		{How: "exit", Where: "execute"}:                     "exits",
		{How: "exit 0", Where: "execute", State: true}:      "exits",
		{How: "goroutine", Where: "execute", State: true}:   "panic: on my goroutine",
		{How: "goroutine, later", Where: "chained"}:         "panic: on my goroutine",
		{How: "overflow", Where: "execute", Source: "bare"}: "stack overflow",
		{How: "memory", Where: "execute"}:                   "",
		{How: "goexit", Where: "execute"}:                   "runtime.Goexit",
		{How: "goexit", Where: "timer", State: true}:        "runtime.Goexit",
		{How: "exit", Where: "execute", Source: "stamped"}:  "exits",
		{How: "exit", Where: "chained", State: true}:        "exits",
		{How: "exit", Where: "after emits"}:                 "exits",
		{How: "exit", Where: "batch"}:                       "exits",
		{How: "exit", Where: "batch", State: true}:          "exits",
		{How: "exit", Where: "timer", State: true}:          "exits",
		{How: "exit", Where: "key", Source: "bare"}:         "exits",
		{How: "exit", Where: "key", State: true}:            "exits",
		{How: "exit", Where: "time", State: true}:           "exits",
	} {
		t.Run(fmt.Sprintf("%s in %s, state %v %s", p.How, p.Where, p.State, p.Source), func(t *testing.T) {
			if p.How == "goroutine, later" && os.Getenv("TOPO_TEST_LONG") != "1" {
				t.Skip("it tries dozens of suspects, and runs only with TOPO_TEST_LONG=1")
			}
			t.Parallel()
			s := newService(t, p)
			s.restartUntilFinished()
			s.wantLetters(reason, badRecord)
		})
	}
}

func TestTwoBadRecordsAreBothFound(t *testing.T) {
	t.Parallel()
	s := newService(t, program{How: "exit", Where: "execute", State: true, Also: badRecord + 1})
	s.restartUntilFinished()
	s.wantLetters("exits", badRecord, badRecord+1)
}

func TestABlockedCallIsNotBlamedForKills(t *testing.T) {
	t.Parallel()
	s := newService(t, program{How: "block", Where: "execute"})
	for range 6 {
		s.run()
	}
	if !strings.Contains(s.log.String(), poison.Subject) {
		t.Errorf("the log does not tell of the search:\n%s", &s.log)
	}
	s.How = ""
	s.restartUntilFinished()
	s.wantLetters("")
}

func TestAReplayGetsARealTry(t *testing.T) {
	t.Parallel()
	s := newService(t, program{How: "exit", Where: "execute", State: true})
	replay := func() {
		t.Helper()
		s.restartUntilFinished()
		if _, err := deadletter.Enqueue(t.Context(), deadletter.Dir(s.folder()), func(deadletter.Letter) bool { return true }); err != nil {
			t.Fatal(err)
		}
	}
	replay()
	if s.run() {
		t.Error("the replay was refused without a try")
	}
	replay()
	s.How = ""
	s.restartUntilFinished()
	s.wantLetters("")
}

func TestARunThatStoresNothingLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newService(t, program{How: "exit", Where: "execute"})
	s.run()
	s.run()
	s.How = ""
	s.restartUntilFinished()
	if left, err := os.ReadDir(s.Dir); err != nil || len(left) > 0 {
		t.Errorf("it has left %v, %v", left, err)
	}
}

func TestAFolderThatIsUnusableOrInUseStopsNothing(t *testing.T) {
	run := func(dir string, body func() error) error {
		g := poison.New(dir, 0, poison.UnknownExit, slog.New(slog.DiscardHandler))
		return g.Run(nil, func() error {
			if g.Searching() {
				t.Error("a run that is alive was taken for a death")
			}
			return body()
		})
	}
	runs, dir := 0, t.TempDir()
	count := func() error { runs++; return nil }
	err := run(dir, func() error {
		for _, other := range []string{dir, dir, dir, filepath.Join(os.DevNull, "test")} {
			if err := run(other, count); err != nil {
				return err
			}
		}
		_, err := os.Stat(filepath.Join(dir, "running-0"))
		return err
	})
	if err != nil || runs != 4 {
		t.Errorf("got %d runs and the error %v", runs, err)
	}
}
