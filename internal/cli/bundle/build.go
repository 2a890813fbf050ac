package bundle

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// build returns the path of an executable for target. A package is compiled to out, and a binary is used as it is.
func build(ctx context.Context, target, tags, out string) (string, error) {
	info, err := os.Stat(target)
	if err == nil && !info.IsDir() && !strings.HasSuffix(target, ".go") {
		if tags != "" {
			return "", advice.Errorf("%s is for a package, and %s is already built: leave it out", advice.Tags, target)
		}
		return target, nil
	}
	if err != nil && (strings.HasPrefix(target, ".") || strings.HasPrefix(target, "/")) {
		return "", fmt.Errorf("%w: name the folder of a main package, its import path, or a built binary", err)
	}

	// A package is built from within its own folder, so that it may belong to any module.
	dir, pkg, description := target, ".", target
	if err != nil {
		dir, pkg, description = "", target, target+", which is no file or folder, as an import path"
	} else if !info.IsDir() {
		dir, pkg = filepath.Dir(target), "./"+filepath.Base(target)
	}
	args := []string{"build", "-buildmode=exe", "-o", out}
	if tags != "" { // an empty flag would override GOFLAGS
		args = append(args, "-tags", tags)
	}
	cmd := exec.CommandContext(ctx, "go", append(args, "--", pkg)...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = append([]string{"GOTMPDIR=" + filepath.Dir(out)}, cmd.Environ()...) // so that Close removes what an interrupted build leaves
	switch output, err := cmd.CombinedOutput(); {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("cannot build %s, as go is not on the PATH: install Go, or submit a built binary", target)
	case err != nil:
		return "", fmt.Errorf("cannot build %s (%w):\n%s", description, err, bytes.TrimSpace(output))
	}
	return out, nil
}

// checkPlatform returns an error if this machine cannot run the binary. The error continues a sentence that begins with
// the binary's name.
func checkPlatform(binary string) error {
	info, err := buildinfo.ReadFile(binary)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if err != nil {
		return errors.New("is not a Go executable: submit a main package, or the binary that `go build` makes of it")
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if platform := settings["GOOS"] + "/" + settings["GOARCH"]; platform != program.Platform {
		goos, goarch, _ := strings.Cut(program.Platform, "/")
		return fmt.Errorf("is built for %s, and submit has to run it here, on %s: build it with GOOS=%s GOARCH=%s, "+
			"or, if the supervisors run %[1]s, submit it from such a machine", platform, program.Platform, goos, goarch)
	}
	return nil
}

// describe runs the program as a supervisor would, with its arguments and its files, and has it write its graph. The
// error continues a sentence that begins with the program's name.
func (b *Bundle) describe(ctx context.Context, timeout time.Duration) (*topov1.Graph, error) {
	work, graphPath := filepath.Join(b.dir, "work"), filepath.Join(b.dir, "graph")
	binary, err := b.Blobs.Path(b.Program.GetBinary())
	if err := errors.Join(err, program.Lay(b.Program, b.Blobs, work)); err != nil {
		return nil, fmt.Errorf("could not be laid out: %w", err)
	}
	out, err := os.Create(filepath.Join(b.dir, "output"))
	if err != nil {
		return nil, fmt.Errorf("could not be run: %w", err)
	}
	defer out.Close()
	env := append(slices.Clone(b.Program.GetEnv()), program.DescribeVar+"="+graphPath)
	cmd, err := program.Start(b.Program, binary, work, env, out)
	if err != nil {
		return nil, fmt.Errorf("could not be run: %w", err)
	}

	limit, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	kill := func() { program.Kill(cmd.Process.Pid) }
	stopTimer := context.AfterFunc(limit, kill)
	err = cmd.Wait()
	inTime := stopTimer()
	kill() // also end any child processes

	failure := func(format string, args ...any) error {
		err := advice.Errorf(format, args...)
		printed := io.NewSectionReader(out, 0, math.MaxInt64)
		if output := program.LastOutput(printed, func(line string) string { return line }); output != "" {
			return fmt.Errorf("%w; it printed:\n%s", err, output)
		}
		return err
	}
	const fix = "its main function must reach topology.Main with these arguments"
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("gave no graph: %w", ctx.Err())
	case !inTime:
		return nil, failure("gave no graph within %v: %s, and connect to nothing before", timeout, fix)
	case err != nil:
		return nil, failure("failed to build its graph (%v), in a folder that holds only %s", err,
			advice.Remedy{CLI: "the --file files", Go: "Program.Files"})
	}
	data, err := os.ReadFile(graphPath)
	graph := &topov1.Graph{}
	if err != nil || proto.Unmarshal(data, graph) != nil || len(graph.GetComponents()) == 0 {
		return nil, failure("ended without giving a graph: %s", fix)
	}
	return graph, nil
}
