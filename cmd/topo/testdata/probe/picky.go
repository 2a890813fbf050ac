package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// picky is steered by files in dir. It takes away the file "input" and emits its lines, and refuses each until there is
// a file "fixed". Then it waits while there is a file "stuck", and appends the line to "done".
//
// With the option "once" it ends after its input, and with "small" its store is full after one write.
func picky(dir string, options []string) *topology.Topology {
	has := func(file string) bool { _, err := os.Stat(filepath.Join(dir, file)); return err == nil }
	settings := []topology.Setting{topology.DataDir(filepath.Join(dir, "my data"))}
	if slices.Contains(options, "small") {
		settings = append(settings, topology.MaxDeadLetterBytes(1))
	}
	t := topology.New("picky", settings...)

	var lines []string
	in := topology.AddSpout(t, "lines", spout.Func(func(ctx context.Context) (string, error) {
		for len(lines) == 0 {
			if data, err := os.ReadFile(filepath.Join(dir, "input")); err == nil {
				lines = strings.Split(string(data), "\n")
				if err := os.Remove(filepath.Join(dir, "input")); err != nil {
					return "", err
				}
			} else if slices.Contains(options, "once") {
				return "", io.EOF
			} else if time.Sleep(20 * time.Millisecond); ctx.Err() != nil {
				return "", ctx.Err()
			}
		}
		line := lines[0]
		lines = lines[1:]
		return line, nil
	}))
	topology.AddBolt(t, "judge", in.Shuffle(), bolt.Sink(func(_ *topology.Context, line string) error {
		switch {
		case !has("fixed"):
			return topology.Permanent(fmt.Errorf("not today, %.20s (%s)", line, os.Getenv("PASSWORD")))
		case has("stuck"):
			return topology.Unavailable(errors.New("the judge is out"))
		}
		f, err := os.OpenFile(filepath.Join(dir, "done"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		_, err = f.WriteString(line + "\n")
		return errors.Join(err, f.Close())
	}), topology.Tasks(2))
	return t
}
