// Package bundle prepares a submission or an upgrade on the user's machine: it builds the program, gathers its files,
// and runs it once to learn its graph.
package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Spec is what the user asked for.
type Spec struct {
	// Target is a Go package or a built binary. With a Base it may be empty, for the base's binary.
	Target string
	// Tags are build tags, for a package.
	Tags             string
	Files, Env, Args []string
	// Timeout is how long the program has to write its graph.
	Timeout time.Duration
	// Base, if set, is the program that is being upgraded. Whatever the spec does not replace is kept, including the
	// arguments if Args is nil.
	Base *Base
}

// Bundle is a program and its graph. It holds its own copies of the binary and the files, so the upload matches the
// graph even if the originals change.
type Bundle struct {
	Program *topov1.Program
	Graph   *topov1.Graph
	Blobs   *blob.Store

	dir string
}

// Make builds and describes a bundle, which the caller must Close.
func Make(ctx context.Context, spec Spec) (*Bundle, error) {
	if err := program.CheckEnv(spec.Env); err != nil {
		return nil, advice.Errorf("%s: %w", advice.Env, err)
	}
	dir, err := os.MkdirTemp("", "topo-submit-")
	if err != nil {
		return nil, err
	}
	b := &Bundle{dir: dir, Program: &topov1.Program{Args: slices.Clone(spec.Args), Env: spec.Env}}
	if err := b.fill(ctx, spec); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close removes the bundle's copies. It does nothing to a Bundle that was not made by Make.
func (b *Bundle) Close() { _ = os.RemoveAll(b.dir) } // a failure only leaves temporary files

func (b *Bundle) fill(ctx context.Context, spec Spec) (err error) {
	if b.dir, err = filepath.Abs(b.dir); err != nil { // the compiler and the program run in other folders
		return err
	}
	if b.Blobs, err = blob.Open(filepath.Join(b.dir, "blobs")); err != nil {
		return err
	}
	if len(spec.Files) > program.MaxFiles {
		return fmt.Errorf("%d files are too many: the limit is %d", len(spec.Files), program.MaxFiles)
	}
	for _, path := range spec.Files {
		if err := b.addFile(path); err != nil {
			return advice.Errorf("%s %s: %w", advice.Files, path, err)
		}
	}

	if spec.Base != nil {
		if err := b.inherit(ctx, spec); err != nil {
			return err
		}
	}
	if spec.Target != "" {
		if err := b.addBinary(ctx, spec); err != nil {
			return err
		}
	}
	if err := program.Check(b.Program); err != nil {
		return err
	}
	if b.Graph, err = b.describe(ctx, spec.Timeout); err != nil {
		return fmt.Errorf("%s %w", cmp.Or(spec.Target, "the topology's binary"), err)
	}
	return nil
}

func (b *Bundle) addBinary(ctx context.Context, spec Spec) error {
	binary, err := build(ctx, spec.Target, spec.Tags, filepath.Join(b.dir, "built"))
	if err != nil {
		return err
	}
	if err := checkPlatform(binary); err != nil {
		return fmt.Errorf("%s %w", spec.Target, err)
	}
	b.Program.Platform = program.Platform
	if b.Program.Binary, _, err = b.store(binary); err != nil {
		return fmt.Errorf("%s: %w", spec.Target, err)
	}
	return nil
}

// addFile adds a file under its own path if that stays inside the current folder, and otherwise under its base name.
// Arguments that name it, alone or as --flag=path, are changed to match.
func (b *Bundle) addFile(path string) error {
	digest, executable, err := b.store(path)
	if err != nil {
		return err
	}
	workerPath := filepath.Clean(path)
	if !filepath.IsLocal(path) {
		workerPath = filepath.Base(path)
	}
	for i, arg := range b.Program.GetArgs() {
		if flag, value, _ := strings.Cut(arg, "="); filepath.Clean(arg) == filepath.Clean(path) {
			b.Program.Args[i] = workerPath
		} else if strings.HasPrefix(flag, "-") && filepath.Clean(value) == filepath.Clean(path) {
			b.Program.Args[i] = flag + "=" + workerPath
		}
	}

	file := &topov1.File{Path: filepath.ToSlash(workerPath), Sha256: digest, Executable: executable}
	same := func(f *topov1.File) bool { return f.GetPath() == file.GetPath() && f.GetSha256() == digest }
	if !slices.ContainsFunc(b.Program.GetFiles(), same) {
		b.Program.Files = append(b.Program.Files, file)
	}
	return nil
}

// store copies a file into the bundle.
func (b *Bundle) store(path string) (digest string, executable bool, err error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", false, err
	case info.IsDir():
		return "", false, advice.Errorf("it is a folder: name each file in it %s",
			advice.Remedy{CLI: "with a --file of its own", Go: "in Program.Files"})
	case !info.Mode().IsRegular():
		return "", false, errors.New("it is not a regular file: save its content to one")
	case info.Size() > blob.MaxSize:
		return "", false, blob.ErrTooLarge
	default:
		executable = info.Mode()&0o100 != 0
	}
	f, err := os.Open(path)
	if err != nil {
		return "", false, err
	}
	defer f.Close()
	if digest, err = blob.Digest(f); err != nil {
		return "", false, err
	}
	if err = b.Blobs.Put(digest, io.NewSectionReader(f, 0, blob.MaxSize+1)); errors.Is(err, blob.ErrCorrupt) {
		err = errors.New("it changed while it was being read: try again")
	}
	return digest, executable, err
}
