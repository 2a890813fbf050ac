package bundle

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Base is the program that an upgrade starts from, and what to take out of it.
type Base struct {
	Program *topov1.Program
	// Fetch puts one of the program's blobs in a store.
	Fetch func(ctx context.Context, digest string, into *blob.Store) error
	// RemoveFiles are paths in the worker's folder, and UnsetEnv the names of variables.
	RemoveFiles, UnsetEnv []string
}

// inherit adds the parts of the base that the spec keeps. It fetches them too, because the program must run with all of
// its files to report its graph.
func (b *Bundle) inherit(ctx context.Context, spec Spec) (err error) {
	base, p := spec.Base.Program, b.Program
	switch {
	case base.GetBinary() == "":
		return errors.New("it runs inside its supervisors' own program: upgrade that, or use the Releases API")
	case spec.Target == "" && spec.Tags != "":
		return advice.Errorf("%s is for a package, and none is named: name it, or leave %s out", advice.Tags, advice.Tags)
	case spec.Target == "" && base.GetPlatform() != program.Platform:
		return fmt.Errorf("its binary is for %s, and has to be run here, on %s, to give its graph: "+
			"upgrade it from such a machine", base.GetPlatform(), program.Platform)
	}
	if p.Env, err = mergeEnv(base.GetEnv(), p.GetEnv(), spec.Base.UnsetEnv); err != nil {
		return err
	}
	kept, err := keptFiles(base.GetFiles(), p.GetFiles(), spec.Base.RemoveFiles)
	if err != nil {
		return err
	}
	if spec.Args == nil {
		p.Args = base.GetArgs()
		if err := checkNotMisplaced(base.GetFiles(), kept, p.GetFiles()); err != nil {
			return err
		}
	}
	p.Files = append(p.Files, kept...)

	for _, f := range kept {
		if err := spec.Base.Fetch(ctx, f.GetSha256(), b.Blobs); err != nil {
			return fmt.Errorf("fetch the file %s: %w", f.GetPath(), err)
		}
	}
	if spec.Target == "" {
		p.Binary, p.Platform = base.GetBinary(), base.GetPlatform()
		if err := spec.Base.Fetch(ctx, p.GetBinary(), b.Blobs); err != nil {
			return fmt.Errorf("fetch the binary: %w", err)
		}
	}
	return nil
}

func mergeEnv(old, set, unset []string) ([]string, error) {
	has := func(env []string, name string) bool {
		return slices.ContainsFunc(env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	}
	for _, name := range unset {
		if !has(old, name) {
			return nil, fmt.Errorf("--unset-env: the topology has no variable %.80q", name)
		}
		if has(set, name) {
			return nil, fmt.Errorf("the variable %s is both set and unset: leave one out", name)
		}
	}
	kept := slices.DeleteFunc(slices.Clone(old), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return slices.Contains(unset, name) || has(set, name)
	})
	return append(kept, set...), nil
}

func hasPath(files []*topov1.File, path string) bool {
	return slices.ContainsFunc(files, func(f *topov1.File) bool { return f.GetPath() == path })
}

// keptFiles returns the old files that are neither replaced nor removed.
func keptFiles(old, given []*topov1.File, remove []string) ([]*topov1.File, error) {
	removed := map[string]bool{}
	for _, typed := range remove {
		path := filepath.ToSlash(filepath.Clean(typed))
		if !hasPath(old, path) {
			return nil, fmt.Errorf("--remove-file: the topology has no file %q, only %q", typed, paths(old))
		}
		if hasPath(given, path) {
			return nil, fmt.Errorf("the file %s is both given and removed: leave one out", path)
		}
		removed[path] = true
	}
	return slices.DeleteFunc(slices.Clone(old), func(f *topov1.File) bool {
		return removed[f.GetPath()] || hasPath(given, f.GetPath())
	}), nil
}

// checkNotMisplaced refuses a new file that has the name of a kept one in another folder. With the same arguments, the
// topology would go on reading the old file, and the upgrade would succeed without having changed anything.
func checkNotMisplaced(old, kept, given []*topov1.File) error {
	for _, f := range given {
		for _, k := range kept {
			if path.Base(f.GetPath()) == path.Base(k.GetPath()) && !hasPath(old, f.GetPath()) {
				return advice.Errorf("%s would add %s beside %s, and not replace it: give it by that path, or, if you do "+
					"mean a new file, give the topology's arguments after --", advice.Files, f.GetPath(), k.GetPath())
			}
		}
	}
	return nil
}

func paths(files []*topov1.File) (list []string) {
	for _, f := range files {
		list = append(list, f.GetPath())
	}
	return list
}
