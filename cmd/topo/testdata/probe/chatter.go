package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/topo/topo/topology"
)

// chatter is flow, in a worker that prints numbered lines and then panics, each when a file in dir tells it to. The lines
// fill more than one log, and go by turns to its two streams and, now and then, through a child process.
func chatter(t *topology.Topology, dir string) {
	flow(t)
	if os.Getenv("TOPO_TICKET") == "" {
		return
	}
	await := func(file string) {
		for os.Remove(filepath.Join(dir, file)) != nil {
			time.Sleep(20 * time.Millisecond)
		}
	}
	go func() {
		await("print")
		for i := range 9000 {
			line := fmt.Sprintf("line %d %04000d", i, 0)
			if i%1000 > 0 {
				fmt.Fprintln([]*os.File{os.Stdout, os.Stderr}[i%2], line)
				continue
			}
			echo := exec.Command("echo", line)
			echo.Stdout = os.Stdout
			_ = echo.Run() // the test misses the line
		}
		await("panic")
		panic("out of words")
	}()
}
