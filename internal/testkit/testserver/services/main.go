// Command services runs the shared test servers. It is what `make services` and its neighbours call.
//
//	services start           start the servers with empty data, and leave them running
//	services add             start only those that are not running
//	services stop            stop them
//	services run COMMAND...  run a command, with any server that is not running started for that long
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/topo/topo/internal/testkit/testserver"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "services:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "start":
		return testserver.Up(ctx, os.Stderr)
	case len(args) == 1 && args[0] == "add":
		return testserver.Add(ctx, os.Stderr)
	case len(args) == 1 && args[0] == "stop":
		return testserver.Down(ctx, os.Stderr)
	case len(args) > 1 && args[0] == "run":
		cmd := exec.CommandContext(ctx, args[1], args[2:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // let it clean up
		return testserver.With(ctx, os.Stderr, cmd.Run)
	}
	return errors.New("usage: services start | add | stop | run COMMAND [ARG]…")
}
