package project

import (
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func checkout() Source { return must(Checkout("../../../..")) }

func TestSourceOf(t *testing.T) {
	here, gone := checkout().Checkout, t.TempDir()
	for name, c := range map[string]struct {
		built debug.Module
		dir   string
		want  Source
	}{
		"go install of a version":  {debug.Module{Version: "v1.2.3", Sum: "h1:x"}, here, Source{Version: "v1.2.3"}},
		"a release's binary":       {debug.Module{Version: "v1.2.3"}, module, Source{Version: "v1.2.3"}},
		"a checkout":               {debug.Module{Version: "v0.0.0-20260301000000-0123456789ab"}, here, checkout()},
		"a checkout that is gone":  {debug.Module{Version: "(devel)"}, gone, Source{}},
		"changes, and a trim path": {debug.Module{Version: "v1.2.3+dirty"}, module, Source{}},
	} {
		if got, err := sourceOf(c.built, c.dir); got != c.want || (err != nil) != (c.want == Source{}) {
			t.Errorf("%s: got %+v and the error %v, want %+v", name, got, err, c.want)
		}
	}
}

func TestFailureLeavesNothingBehind(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	dir := filepath.Join(t.TempDir(), "shop")
	if err := Create(t.Context(), dir, Source{Version: "v0.0.1-absent"}); err == nil || !strings.Contains(err.Error(), "--checkout") {
		t.Errorf("got the error %v, want one that names --checkout", err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is still there: %v", err)
	}
}

// publish returns the folder of a module proxy that has the checkout's Go files as a version.
func publish(t *testing.T, version string) string {
	var archive bytes.Buffer
	w, code := zip.NewWriter(&archive), os.DirFS(checkout().Checkout)
	err := fs.WalkDir(code, ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && (strings.HasSuffix(path, ".go") || path == "go.mod" || path == "go.sum") {
			_, err = must(w.Create(module + "@" + version + "/" + path)).Write(must(fs.ReadFile(code, path)))
		}
		return err
	})
	proxy := t.TempDir()
	base := filepath.Join(proxy, module, "@v", version)
	err = errors.Join(err, w.Close(), os.MkdirAll(filepath.Dir(base), 0o700),
		os.WriteFile(base+".zip", archive.Bytes(), 0o600),
		os.WriteFile(base+".mod", must(fs.ReadFile(code, "go.mod")), 0o600),
		os.WriteFile(base+".info", []byte(`{"Version":"`+version+`"}`), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return proxy
}

func TestProjectOfAPublishedVersion(t *testing.T) {
	cache := strings.TrimSpace(string(must(goTool(t.Context(), ".", "env", "GOMODCACHE"))))
	t.Setenv("GOPROXY", "file://"+publish(t, "v0.1.0")+",file://"+cache+"/cache/download")
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOMODCACHE", t.TempDir()) // which keeps the made-up version out of the real one
	t.Setenv("GOFLAGS", "-modcacherw")
	dir := filepath.Join(t.TempDir(), "shop")
	if err := Create(t.Context(), dir, Source{Version: "v0.1.0"}); err != nil {
		t.Fatal(err)
	}
	if goMod := string(must(os.ReadFile(filepath.Join(dir, "go.mod")))); strings.Contains(goMod, "replace") ||
		!strings.Contains(goMod, "require "+module+" v0.1.0\n") {
		t.Errorf("go.mod is\n%s", goMod)
	}
	if os.Getenv("TOPO_TEST_LONG") != "1" { // Create has resolved each import; to test, it must compile them all anew
		return
	}
	t.Setenv("GOPROXY", "off")
	if out, err := goTool(t.Context(), dir, "test", "-v"); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Errorf("%v\n%s", err, out)
	}
}
