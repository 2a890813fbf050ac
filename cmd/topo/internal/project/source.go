package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

const module = "github.com/topo/topo"

// Source is where a project gets Topo's library. One of its fields is set.
type Source struct {
	Version  string `json:"version,omitempty"`  // of the published module
	Checkout string `json:"checkout,omitempty"` // an absolute path
}

// Checkout returns the source in a folder.
func Checkout(dir string) (Source, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Source{}, err
	}
	goMod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err == nil && !slices.Contains(strings.Split(strings.ReplaceAll(string(goMod), "\r", ""), "\n"), "module "+module) {
		err = errors.New("its go.mod is of another module")
	}
	if err != nil {
		return Source{}, fmt.Errorf("%s is not a checkout of Topo: %w", dir, err)
	}
	return Source{Checkout: dir}, nil
}

// Own returns the source that this program was built from.
func Own() (Source, error) {
	var built debug.Module
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main
	}
	_, file, _, _ := runtime.Caller(0)
	return sourceOf(built, strings.TrimSuffix(file, "/cmd/topo/internal/project/source.go"))
}

// sourceOf chooses the source from the program's module and from dir, the folder that it was compiled in. After
// -trimpath that folder is relative.
//
// Only a module that Go has downloaded has a checksum. A checkout has a version too, derived from its commit, but that
// version may never have been published. So the version is used only if the checkout cannot be found.
func sourceOf(built debug.Module, dir string) (Source, error) {
	if built.Sum == "" && filepath.IsAbs(dir) {
		if checkout, err := Checkout(dir); err == nil {
			return checkout, nil
		}
	}
	if !strings.HasPrefix(built.Version, "v") || strings.HasSuffix(built.Version, "+dirty") {
		return Source{}, errors.New("this topo is no published version, and the checkout that it was built from cannot " +
			"be found: name one with --checkout")
	}
	return Source{Version: built.Version}, nil
}
