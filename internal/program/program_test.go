package program

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/internal/blob"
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
	for i := range 500 {
		fmt.Fprintln(&many, "line", i)
	}
	for _, c := range []struct {
		log         string
		from        int64
		has, hasNot string
	}{
		{many.String(), 0, "line 499", "line 400"},
		{"old run\nnew \xff run\n", 8, "new \uFFFD run", "old"},
		{"rotated\n", 1000, "rotated", "\n"},
		{"panic: boom\n" + many.String(), 0, "panic: boom", "line 499"},
	} {
		path := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(path, []byte(c.log), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := LastOutput(path, c.from); !strings.Contains(got, c.has) || strings.Contains(got, c.hasNot) {
			t.Errorf("got %q, want %q and not %q", got, c.has, c.hasNot)
		}
	}
}
