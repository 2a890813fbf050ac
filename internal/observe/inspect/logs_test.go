package inspect

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

type folder struct {
	Logs
	t       *testing.T
	mu      sync.Mutex
	lines   []*topov1.LogLine
	offsets map[uint32]int64
	marks   map[uint32]*topov1.LogMark
}

func newFolder(t *testing.T) *folder {
	hide := strings.NewReplacer("hunter2", "[secret]").Replace
	return &folder{Logs: Logs{Dir: t.TempDir(), Hide: hide}, t: t, offsets: map[uint32]int64{}, marks: map[uint32]*topov1.LogMark{}}
}

func (f *folder) write(file string, mode int, text string) {
	w, err := os.OpenFile(filepath.Join(f.Dir, file), os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		f.t.Fatal(err)
	}
	defer w.Close()
	if _, err := w.WriteString(text); err != nil {
		f.t.Fatal(err)
	}
}

func (f *folder) read(ctx context.Context, req *topov1.LogsRequest) {
	if err := f.Read(ctx, req, func(part *topov1.LogsPart) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.lines = append(f.lines, part.GetLines()...)
		if part.GetProblem() != "" {
			f.lines = append(f.lines, &topov1.LogLine{Text: part.GetProblem()})
		}
		maps.Copy(f.offsets, part.GetOffsets())
		maps.Copy(f.marks, part.GetMarks())
		return nil
	}); err != nil {
		f.t.Error(err)
	}
}

// readOn makes a call that goes on from where the last one ended.
func (f *folder) readOn(req *topov1.LogsRequest) {
	req.Offsets, req.Marks = maps.Clone(f.offsets), maps.Clone(f.marks)
	f.read(f.t.Context(), req)
}

// expect checks the lines that have come since the last check.
func (f *folder) expect(want ...string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	var got []string
	for _, line := range f.lines {
		got = append(got, fmt.Sprintf("%d:%s", line.GetWorker(), strings.ReplaceAll(line.GetText(), "x", "")))
	}
	f.lines = nil
	if !slices.Equal(got, want) {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

func TestPastLines(t *testing.T) {
	f := newFolder(t)
	f.write("worker-0.log.1", 0, "older\n")
	f.write("worker-0.log", 0, "one\r\nbad \xff hunter2\nunfinished")
	f.write("worker-1.log", 0, "first\n"+strings.Repeat(strings.Repeat("x", 999)+"\n", 200)+"last\n")
	f.write("notes.txt", 0, "not a log\n")

	f.read(t.Context(), &topov1.LogsRequest{Tail: 1})
	f.expect("0:bad \uFFFD [secret]", "1:last")
	f.read(t.Context(), &topov1.LogsRequest{Tail: 9, Workers: []uint32{0}})
	f.expect("0:older", "0:one", "0:bad \uFFFD [secret]")
	f.read(t.Context(), &topov1.LogsRequest{Tail: 202, Workers: []uint32{1}})
	f.expect(slices.Concat([]string{"1:first"}, slices.Repeat([]string{"1:"}, 200), []string{"1:last"})...)

	f.write("worker-0.log", os.O_APPEND, " no more\n")
	f.read(t.Context(), &topov1.LogsRequest{Tail: 9, Offsets: f.offsets})
	f.expect("0:unfinished no more")
}

func TestLinesHaveTheirOwnTimes(t *testing.T) {
	f, at := newFolder(t), time.Date(2026, 3, 1, 8, 0, 0, 0, time.Local)
	stamp := func(minutes int, layout string) string {
		return at.Add(time.Duration(minutes) * time.Minute).Format(layout)
	}
	f.write("worker-0.log", 0, "before any\n"+
		stamp(0, "2006/01/02 15:04:05")+" INFO a\n"+
		"time="+stamp(1, time.RFC3339Nano)+" level=ERROR\n\tits stack\ntime=\n"+
		`{"time":"`+stamp(2, time.RFC3339)+`"}`+"\n")
	for since, want := range map[time.Duration]string{0: "[0 0 1 1 1 2]", time.Minute + time.Millisecond: "[1 1 1 2]"} {
		f.lines = nil
		f.read(t.Context(), &topov1.LogsRequest{Tail: 9, Since: timestamppb.New(at.Add(since))})
		var minutes []float64
		for _, line := range f.lines {
			minutes = append(minutes, line.GetTime().AsTime().Sub(at).Minutes())
		}
		if fmt.Sprint(minutes) != want {
			t.Errorf("since %v: got %v, want %s", since, minutes, want)
		}
	}
}

func TestFollowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFolder(t)
		f.write("worker-0.log", 0, "past\n")
		go f.read(t.Context(), &topov1.LogsRequest{Follow: true})
		synctest.Wait()
		after := func(file string, mode int, text string, want ...string) {
			t.Helper()
			f.write(file, mode, text)
			time.Sleep(pollInterval)
			synctest.Wait()
			f.expect(want...)
		}
		after("worker-0.log", os.O_APPEND, "one\nhun", "0:one")
		after("worker-0.log", os.O_APPEND, "ter2\n", "0:[secret]")
		after("worker-7.log", 0, "a new worker\n", "7:a new worker")
		after("worker-0.log", os.O_APPEND, strings.Repeat("x", maxLineBytes-3)+"hunter2"+strings.Repeat("x", 2<<20)+"\nshort\n",
			"0:[se… (cut at 16 KiB)", "0:short")
	})
}

// rotations are the ways in which a supervisor rotates the log of worker 0.
var rotations = map[string]func(*folder){
	"rename": func(f *folder) {
		if err := os.Rename(filepath.Join(f.Dir, "worker-0.log"), filepath.Join(f.Dir, "worker-0.log.1")); err != nil {
			f.t.Fatal(err)
		}
		f.write("worker-0.log", 0, "")
	},
	"copy": func(f *folder) {
		data, err := os.ReadFile(filepath.Join(f.Dir, "worker-0.log"))
		if err != nil {
			f.t.Fatal(err)
		}
		f.write("worker-0.log.1", os.O_TRUNC, string(data))
		f.write("worker-0.log", os.O_TRUNC, "")
	},
}

func TestReadingOnThroughRotations(t *testing.T) {
	for name, rotate := range rotations {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			say := func(text string) { f.write("worker-0.log", os.O_APPEND, text) }
			expect := func(want ...string) {
				t.Helper()
				f.readOn(&topov1.LogsRequest{})
				f.expect(want...)
			}
			say("past\n")
			expect()

			say("just before\n")
			rotate(f)
			say("a hunter2 across the old offset\n")
			expect("0:just before", "0:a [secret] across the old offset")

			say("split by hun")
			rotate(f)
			expect()
			say("ter2\n")
			expect("0:split by [secret]")

			say("overwritten\n")
			rotate(f)
			say("kept\n")
			rotate(f)
			say("goes on\n")
			expect("0:kept", "0:goes on", "0:the log of worker 0 was rotated faster than it was read, so lines may be missing")
			expect()
		})
	}
}

func TestRenamedLogIsKnownAmongEqualLines(t *testing.T) {
	f := newFolder(t)
	f.write("worker-0.log", 0, "tick\n")
	f.readOn(&topov1.LogsRequest{})
	rotations["rename"](f)
	f.write("worker-0.log.1", os.O_APPEND, "from a writer that has not reopened it yet\n")
	f.write("worker-0.log", 0, "tick\ntick\n")
	f.readOn(&topov1.LogsRequest{})
	f.expect("0:from a writer that has not reopened it yet", "0:tick", "0:tick")
}

func TestLossIsReportedAmongLinesThatEndAlike(t *testing.T) {
	f := newFolder(t)
	for _, start := range []string{"a", "b", "c"} {
		if start != "a" {
			rotations["rename"](f)
		}
		f.write("worker-0.log", 0, start+strings.Repeat("x", 3*markedBytes)+"\n")
		if start == "a" {
			f.readOn(&topov1.LogsRequest{})
		}
	}
	f.readOn(&topov1.LogsRequest{})
	f.expect("0:b", "0:c", "0:the log of worker 0 was rotated faster than it was read, so lines may be missing")
}

func TestLogMayBeReplacedByItsCopy(t *testing.T) {
	f := newFolder(t)
	f.write("worker-0.log", 0, "one\n")
	f.readOn(&topov1.LogsRequest{})
	f.write("copy", 0, "one\ntwo\n")
	if err := os.Rename(filepath.Join(f.Dir, "copy"), filepath.Join(f.Dir, "worker-0.log")); err != nil {
		t.Fatal(err)
	}
	f.readOn(&topov1.LogsRequest{})
	f.expect("0:two")
}

func TestEmptiedLogDoesNotRepeatItsRotatedFile(t *testing.T) {
	f := newFolder(t)
	f.write("worker-0.log.1", 0, "old\n")
	if err := os.Chtimes(filepath.Join(f.Dir, "worker-0.log.1"), time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	f.write("worker-0.log", 0, "one\n")
	f.readOn(&topov1.LogsRequest{})
	f.write("worker-0.log", os.O_TRUNC, "another\n")
	f.readOn(&topov1.LogsRequest{})
	f.expect("0:another", "0:the log of worker 0 was rotated faster than it was read, so lines may be missing")
}

func TestRotationWhileTheReaderIsSlow(t *testing.T) {
	for name, rotate := range rotations {
		f, got := newFolder(t), 0
		const count = 3 * partBytes / 1000
		numbered := func(from int) string {
			var text strings.Builder
			for i := range count {
				fmt.Fprintf(&text, "%0999d\n", from+i)
			}
			return text.String()
		}
		f.write("worker-0.log", 0, numbered(0))
		err := f.Read(t.Context(), &topov1.LogsRequest{Offsets: map[uint32]int64{0: 0}}, func(part *topov1.LogsPart) error {
			if got == 0 {
				rotate(f)
				f.write("worker-0.log", 0, numbered(count))
			}
			for _, line := range part.GetLines() {
				if line.GetText() != fmt.Sprintf("%0999d", got) {
					return fmt.Errorf("line %d is %q", got, line.GetText())
				}
				got++
			}
			return nil
		})
		if err != nil || got != 2*count {
			t.Errorf("%s: got %d of %d lines: %v", name, got, 2*count, err)
		}
	}
}

func TestSearch(t *testing.T) {
	f := newFolder(t)
	dump := strings.Repeat(strings.Repeat("x", 9999)+"\n", (16<<20)/10000)
	f.write("worker-0.log.1", 0, "2026/03/01 08:00:00 Panic: the first\nat one\n"+dump)
	f.write("worker-0.log", 0, "login hunter2\n"+strings.Repeat("x", 100<<10)+" panic\nPANIC: the last\n")

	f.read(t.Context(), &topov1.LogsRequest{Tail: 9, Search: "hunter"})
	f.expect()
	f.read(t.Context(), &topov1.LogsRequest{Tail: 2, Search: "panic"})
	f.expect("0:… (cut at 16 KiB)", "0:PANIC: the last")
	f.read(t.Context(), &topov1.LogsRequest{Tail: 9, Search: "pAnic:", After: 1})
	f.expect("0:2026/03/01 08:00:00 Panic: the first", "0:at one", "0:PANIC: the last")

	f.write("worker-0.log", os.O_APPEND, "at two\nat three\npanic: anew\n")
	f.readOn(&topov1.LogsRequest{Search: "pAnic:", After: 1})
	f.expect("0:at two", "0:panic: anew")
}

func TestPastLinesAreAllGivenOrSaidToBeMissing(t *testing.T) {
	f, start := newFolder(t), time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	for file, later := range map[string]time.Duration{"worker-0.log.1": 0, "worker-0.log": time.Minute} {
		line := "time=" + start.Add(later).Format(time.RFC3339) + " " + strings.Repeat("x", 15<<10) + "\n"
		f.write(file, os.O_TRUNC, strings.Repeat(line, 300)) // 9 MiB between them
	}
	at := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(start.Add(d)) }
	for name, c := range map[string]struct {
		req       *topov1.LogsRequest
		lines     int
		gap, more bool
	}{
		"more than is kept":    {&topov1.LogsRequest{Tail: MaxTail}, 600, true, false},
		"from before the log":  {&topov1.LogsRequest{Tail: MaxTail, Since: at(-time.Hour)}, 600, true, false},
		"from within the log":  {&topov1.LogsRequest{Tail: MaxTail, Since: at(time.Second)}, 300, false, false},
		"a tail that fits":     {&topov1.LogsRequest{Tail: 300, Since: at(time.Second)}, 300, false, false},
		"a tail that does not": {&topov1.LogsRequest{Tail: 299, Since: at(time.Second)}, 299, false, true},
		"a search in vain":     {&topov1.LogsRequest{Tail: 100, Search: "panic"}, 0, true, false},
	} {
		lines, last := 0, &topov1.LogsPart{}
		err := f.Read(t.Context(), c.req, func(part *topov1.LogsPart) error {
			lines, last = lines+len(part.GetLines()), part
			return nil
		})
		if gap := strings.Contains(last.GetGap(), "before 2026-01-02T03:00:00Z"); err != nil || lines != c.lines || gap != c.gap || last.GetMore() != c.more {
			t.Errorf("%s: got %d lines, gap %q, more %v, %v", name, lines, last.GetGap(), last.GetMore(), err)
		}
	}
}
