package tail

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWhatCannotBeReadIsReportedAndTheRestContinues(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths, r.cfg.StopAtEnd = []string{r.path("**/*.log")}, true
	r.append("open/a.log", "1\n")
	r.append("open/shut.log", "2\n")
	r.append("shut/b.log", "3\n")
	modes := map[string]fs.FileMode{
		filepath.Dir(r.logs): 0o755, r.logs: 0o755, r.state: 0o777, r.path("open/shut.log"): 0, r.path("shut"): 0,
	}
	for path, mode := range modes {
		r.must(os.Chmod(path, mode))
	}
	defer os.Chmod(r.path("shut"), 0o755) //nolint:errcheck // if it fails, so does the clean-up
	if os.Geteuid() == 0 {                // root reads anything, so this thread gives that up
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		r.must(unix.Setfsuid(65534))
		defer unix.Setfsuid(0) //nolint:errcheck // it cannot fail
	}

	r.expect(0, "1")
	for _, err := range []error{r.problem(r.path("shut")), r.problem(r.path("open/shut.log")), Check(t.Context(), r.cfg), r.stop()} {
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("error %v", err)
		}
	}
}
