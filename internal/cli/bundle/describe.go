package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/program"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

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
		message := fmt.Sprintf(format, args...)
		printed := io.NewSectionReader(out, 0, math.MaxInt64)
		if output := program.LastOutput(printed, func(line string) string { return line }); output != "" {
			return fmt.Errorf("%s; it printed:\n%s", message, output)
		}
		return errors.New(message)
	}
	const fix = "its main function must reach topology.Main with these arguments"
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("gave no graph: %w", ctx.Err())
	case !inTime:
		return nil, failure("gave no graph within %v: %s, and connect to nothing before", timeout, fix)
	case err != nil:
		return nil, failure("failed to build its graph (%v), in a folder that holds only the --file files", err)
	}
	data, err := os.ReadFile(graphPath)
	graph := &topov1.Graph{}
	if err != nil || proto.Unmarshal(data, graph) != nil || len(graph.GetComponents()) == 0 {
		return nil, failure("ended without giving a graph: %s", fix)
	}
	return graph, nil
}
