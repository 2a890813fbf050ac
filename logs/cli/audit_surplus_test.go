package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAuditCountsRowsThatALostDataFolderHasLeft(t *testing.T) {
	const first, second, third = "2026-03-14 09:00:01,001 INFO up\n", "2026-03-14 09:00:02,001 INFO a\n", "2026-03-14 09:00:03,001 INFO b\n"
	for kind, c := range map[string]struct {
		source, before, after string
		status                int
		want                  string
	}{
		"with times":        {log4jFiles, first + second, first + second + third, 1, "stored 3, surplus 2, missing 0"},
		"without times":     {"files: {paths: a.log}", "up\na\n", "up\na\nb\n", 1, "stored 3, surplus 2, missing 0"},
		"another day":       {log4jFiles, first, "2026-03-15" + first[10:], 0, "stored 1, missing 0"},
		"only the same top": {"files: {paths: a.log}", "up\na\n", "up\nb\n", 0, "stored 2, missing 0"},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newFilesRig(t, c.source)
			r.append("a.log", c.before)
			r.expect("run --once", 0)
			r.expect("audit", 0)
			folder, err := filepath.EvalSymlinks(r.path("topo-data"))
			r.must(err)
			r.must(os.RemoveAll(folder))
			r.must(os.WriteFile(r.path("a.log"), []byte(c.after), 0o600))
			r.expect("run --once", 0)
			r.expect("audit", c.status, c.want)
		})
	}
}
