// Package project writes a new Go module that holds a topology and its test.
package project

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

var (
	//go:embed _starter/main.go
	starter string
	//go:embed _starter/main_test.go
	starterTest string
)

// Create makes the folder dir, whose last element is the topology's valid name. A failure leaves nothing behind.
//
// The module requires just the versions that Topo itself does, and has their checksums. So Go has nothing to resolve,
// and needs the network only for what its module cache lacks.
func Create(ctx context.Context, dir string, topo Source) (err error) {
	topology := filepath.Base(dir)
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is already there: choose another name, or move it away", dir)
	} else if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	if _, err := goTool(ctx, dir, "mod", "init", "example.com/"+topology); err != nil {
		return err
	}
	goMod, goSum, err := moduleFiles(ctx, dir, topo)
	if err != nil {
		return err
	}
	for file, text := range map[string]string{
		"go.mod":       "module example.com/" + topology + "\n\n" + goMod,
		"go.sum":       goSum,
		"main.go":      strings.Replace(starter, `"NAME"`, strconv.Quote(topology), 1),
		"main_test.go": starterTest,
		".gitignore":   "/" + topology + "\n/topo-data/\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o666); err != nil {
			return err
		}
	}
	_, err = goTool(ctx, dir, "list", "-mod=readonly", "-deps", "-test", ".") // checks that every import resolves
	return err
}

// moduleFiles returns the text of go.mod, from after its first line, and that of go.sum.
func moduleFiles(ctx context.Context, dir string, topo Source) (goMod, goSum string, _ error) {
	code, direct := topo.Checkout, fmt.Sprintf("require %s v0.0.0\n\nreplace %[1]s => %q\n", module, topo.Checkout)
	if topo.Checkout == "" {
		out, err := goTool(ctx, dir, "mod", "download", "-json", module+"@"+topo.Version)
		var release struct{ Dir, Sum, GoModSum, Error string }
		if decodeErr := json.Unmarshal(out, &release); release.Error != "" {
			return "", "", fmt.Errorf("get Topo's library: %s; or name a checkout of it with --checkout", release.Error)
		} else if err != nil || decodeErr != nil {
			return "", "", errors.Join(err, decodeErr)
		}
		code, direct = release.Dir, fmt.Sprintf("require %s %s\n", module, topo.Version)
		goSum = fmt.Sprintf("%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", module, topo.Version, release.Sum, release.GoModSum)
	}

	const requirement = `{{with .Module}}{{if not .Main}}	{{.Path}} {{.Version}} // indirect{{end}}{{end}}`
	needed, err := goTool(ctx, code, "list", "-mod=readonly", "-deps", "-f", requirement, "./bolt", "./spout", "./topology/topotest")
	if err != nil {
		return "", "", err
	}
	goVersion, err := goTool(ctx, code, "list", "-m", "-f", "{{.GoVersion}}")
	if err != nil {
		return "", "", err
	}
	sums, err := os.ReadFile(filepath.Join(code, "go.sum"))
	goMod = fmt.Sprintf("go %s\n%s\nrequire (\n%s)\n", goVersion, direct, sortedLines(string(needed)))
	return goMod, sortedLines(string(sums) + goSum), err
}

func sortedLines(text string) string {
	return strings.Join(slices.Compact(slices.Sorted(strings.Lines(text))), "")
}

// goTool runs the go command in a module, whatever workspace lies above it, and returns its output even if it fails.
func goTool(ctx context.Context, dir string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("a topology is a Go program, and there is no go command in PATH: install Go")
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return out, fmt.Errorf("go %s: %w\n%s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
