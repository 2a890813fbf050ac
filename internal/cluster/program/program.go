// Package program validates the binary, files, arguments and variables of a topology, lays the files out in a folder,
// and starts the binary there. The CLI and the supervisors share it, so a topology builds its graph among the same
// files in both places.
package program

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// Platform is the GOOS/GOARCH of the binaries that this process can run.
	Platform = runtime.GOOS + "/" + runtime.GOARCH
	// MaxFiles is how many files a program may bring.
	MaxFiles = 1000

	// DescribeVar names the file to which a topology's binary writes its graph.
	DescribeVar = "TOPO_DESCRIBE"
	// WorkerVar holds the ticket that makes a topology's binary a worker.
	WorkerVar = "TOPO_TICKET"
)

// Check returns an error unless p, which may be nil, is well formed. The digests and paths of a program that passes are
// safe to join to a folder.
func Check(p *topov1.Program) error {
	for _, s := range slices.Concat(p.GetArgs(), p.GetEnv()) {
		if !isText(s) {
			return advice.Errorf("%.80q cannot be passed to a worker: use UTF-8 without NUL, or %s", s, advice.InAFile)
		}
	}
	if p.GetBinary() == "" {
		if p.GetPlatform() != "" || len(p.GetFiles()) > 0 || len(p.GetEnv()) > 0 {
			return errors.New("a topology without a binary runs inside its supervisors' own program, " +
				"so it can have arguments but no platform, files or variables")
		}
		return nil
	}
	if err := blob.CheckDigest(p.GetBinary()); err != nil {
		return fmt.Errorf("binary: %w", err)
	}
	if p.GetPlatform() == "" {
		return errors.New("a binary needs a platform, such as linux/amd64")
	}
	if err := CheckEnv(p.GetEnv()); err != nil {
		return err
	}
	return checkFiles(p.GetFiles())
}

var assignment = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)=`)

// CheckEnv returns an error unless a worker may be given these variables. The error never includes a value.
func CheckEnv(env []string) error {
	for _, v := range env {
		switch m := assignment.FindStringSubmatch(v); {
		case m == nil:
			return errors.New("write a variable as NAME=VALUE, with only letters, digits and '_' in its name")
		case m[1] == DescribeVar || m[1] == WorkerVar:
			return fmt.Errorf("the variable %s is set by Topo itself: leave it out", m[1])
		case strings.ContainsRune(v, 0):
			return fmt.Errorf("the variable %s holds a NUL byte", m[1])
		}
	}
	return nil
}

func checkFiles(files []*topov1.File) error {
	if len(files) > MaxFiles {
		return fmt.Errorf("%d files are too many: the limit is %d, so pack them into one", len(files), MaxFiles)
	}
	paths := make(map[string]bool, len(files))
	for _, f := range files {
		p := f.GetPath()
		if !fs.ValidPath(p) || p == "." || !isText(p) || len(p) > 1024 {
			return fmt.Errorf("file %.80q: the path must be short, clean UTF-8 and stay inside the worker's folder", p)
		}
		if err := blob.CheckDigest(f.GetSha256()); err != nil {
			return fmt.Errorf("file %q: %w", p, err)
		}
		if paths[p] {
			return fmt.Errorf("two files would both be %q in the worker's folder: rename one", p)
		}
		paths[p] = true
	}
	for p := range paths {
		for dir := path.Dir(p); dir != "."; dir = path.Dir(dir) {
			if paths[dir] {
				return fmt.Errorf("%q would be both a file and a folder in the worker's folder: rename one", dir)
			}
		}
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// Blobs returns the digests of p's binary and files, each once.
func Blobs(p *topov1.Program) []string {
	if p.GetBinary() == "" {
		return nil
	}
	digests := []string{p.GetBinary()}
	for _, f := range p.GetFiles() {
		digests = append(digests, f.GetSha256())
	}
	slices.Sort(digests)
	return slices.Compact(digests)
}

// Lay creates dir and copies p's files into it from blobs, replacing existing files. p must have passed Check.
func Lay(p *topov1.Program, blobs *blob.Store, dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	for _, f := range p.GetFiles() {
		if err := layFile(f, blobs, filepath.Join(dir, filepath.FromSlash(f.GetPath()))); err != nil {
			return fmt.Errorf("put %s in the worker's folder: %w", f.GetPath(), err)
		}
	}
	return nil
}

func layFile(f *topov1.File, blobs *blob.Store, to string) error {
	src, err := blobs.Open(f.GetSha256())
	if err != nil {
		return err
	}
	defer src.Close()
	if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o750), os.RemoveAll(to)); err != nil {
		return err
	}
	mode := fs.FileMode(0o640)
	if f.GetExecutable() {
		mode = 0o750
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Close())
}

// Clear removes the files that Lay created, and dir. If a worker has written other files there, they stay and Clear
// returns false.
func Clear(p *topov1.Program, dir string) bool {
	for _, f := range p.GetFiles() {
		// The first removal deletes the file. The later ones delete its parent folders, and succeed only if those are
		// empty.
		for rel := f.GetPath(); rel != "."; rel = path.Dir(rel) {
			_ = os.Remove(filepath.Join(dir, filepath.FromSlash(rel)))
		}
	}
	err := os.Remove(dir)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

// Start runs p from the executable at binary, in dir and in a process group of its own. The process gets this process's
// environment overridden by env, prints to out, and inherits the extra files.
func Start(p *topov1.Program, binary, dir string, env []string, out *os.File, extra ...*os.File) (*exec.Cmd, error) {
	return StartAs(nil, p, binary, dir, append(slices.DeleteFunc(os.Environ(), isReserved), env...), out, extra...)
}

// StartAs is like Start, but runs p as user unless that is nil, and passes only env as its environment.
func StartAs(user *syscall.Credential, p *topov1.Program, binary, dir string, env []string, out *os.File,
	extra ...*os.File,
) (*exec.Cmd, error) {
	for try := 0; ; try++ {
		cmd := exec.Command(binary, p.GetArgs()...)
		cmd.Dir = dir
		cmd.Env = slices.Concat(env, []string{"PWD=" + dir})
		cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = out, out, extra
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: user}
		// A child that another goroutine forked while the binary was being written holds it open for a moment.
		if err := cmd.Start(); !errors.Is(err, syscall.ETXTBSY) || try == 20 {
			return cmd, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func isReserved(v string) bool {
	return strings.HasPrefix(v, DescribeVar+"=") || strings.HasPrefix(v, WorkerVar+"=")
}

// Kill kills whatever is left of the process group that Start created.
func Kill(pid int) {
	if pid > 1 { // 0 and 1 would mean our own group, and every process
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
}
