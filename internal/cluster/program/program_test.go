package program

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func withFiles(paths ...string) *topov1.Program {
	p := &topov1.Program{Binary: abc, Platform: Platform}
	for _, path := range paths {
		p.Files = append(p.Files, &topov1.File{Path: path, Sha256: abc})
	}
	return p
}

func TestCheck(t *testing.T) {
	for _, p := range []*topov1.Program{nil, {Args: []string{"run"}}, withFiles("a", "conf/日志 1.yaml")} {
		if err := Check(p); err != nil {
			t.Errorf("%v: %v", p, err)
		}
	}
	for _, p := range []*topov1.Program{
		withFiles("../a"), withFiles("/a"), withFiles("a/../../b"), withFiles("."), withFiles(""), withFiles("a\x00"),
		withFiles("a", "a"), withFiles("a/b/c", "a"),
		{Binary: "../x", Platform: Platform}, {Binary: abc}, {Env: []string{"A=1"}}, {Args: []string{"\x00"}},
		{Binary: abc, Platform: Platform, Env: []string{"A"}},
	} {
		if Check(p) == nil {
			t.Errorf("%v passed", p)
		}
	}
}

func TestClearKeepsWhatTheWorkerWrote(t *testing.T) {
	blobs, err := blob.Open(t.TempDir())
	if err != nil || blobs.Put(abc, strings.NewReader("abc")) != nil {
		t.Fatal("cannot store the blob", err)
	}
	p, dir := withFiles("conf/deep/a", "conf/b"), filepath.Join(t.TempDir(), "work")
	for range 2 {
		if err := Lay(p, blobs, dir); err != nil {
			t.Fatal(err)
		}
	}
	if data, _ := os.ReadFile(filepath.Join(dir, "conf/deep/a")); string(data) != "abc" {
		t.Errorf("the file holds %q", data)
	}
	own := filepath.Join(dir, "conf", "own")
	if err := os.WriteFile(own, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if Clear(p, dir) || os.Remove(own) != nil {
		t.Error("the worker's own file was not kept")
	}
	if !Clear(p, dir) {
		t.Error("an untouched folder was kept")
	}
}

func TestLastOutput(t *testing.T) {
	var many strings.Builder
	for i := range 2000 {
		fmt.Fprintln(&many, "line", i)
	}
	idle := strings.Repeat("goroutine 7 [select]:\nnet.idle()\n\t/src/idle.go:1 +0x1\n\n", 20000)
	crash := "panic: boom\n\ngoroutine 9 [running]:\nmain.work()\n\t/src/work.go:1 +0x1\n\n" + idle
	hang := "SIGQUIT: quit\nPC=0x1 m=0 sigcode=0\n\n" + idle + "goroutine 8 gp=0xc0 m=nil [chan receive]:\n" +
		"runtime.gopark()\n\t/go/proc.go:1 +0x1 fp=0x1 sp=0x2 pc=0x3\nmain.connect()\n\t/src/db.go:5 +0x1 fp=0x1 sp=0x2 pc=0x3\n\nrax    0xca\n"
	for _, c := range []struct{ log, has, hasNot string }{
		{many.String(), "line 1999", "line 1900"},
		{"new \xff run", "new \uFFFD run", "\n"},
		{many.String() + crash, "line 1999\npanic: boom", "line 1900"},
		{strings.Replace(crash, "boom", "old", 1) + crash + "a child's last line\n", "panic: boom", "old"},
		{crash + "error: its own cause\n", "its own cause", "line"},
		{crash + many.String(), "line 1999", "boom"},
		{"panic: only a word\n" + many.String(), "line 1999", "word"},
		{"runtime: out of memory\nfatal error: oom\n\nruntime stack:\n" + idle, "out of memory\nfatal error: oom", "line"},
		{hang, "goroutine 8 [chan receive]:\nmain.connect()\n\t/src/db.go:5 +0x1", "idle"},
		{strings.Repeat("x", shownLineSize-3) + "hunter2" + strings.Repeat("y", 1<<20) + "\nend", "x[se…\nend", "hun"},
	} {
		got := LastOutput(strings.NewReader(c.log), strings.NewReplacer("hunter2", "[secret]").Replace)
		if !strings.Contains(got, c.has) || strings.Contains(got, c.hasNot) || len(got) > screenBytes {
			t.Errorf("got %q, want %q and not %q", got, c.has, c.hasNot)
		}
	}
}
