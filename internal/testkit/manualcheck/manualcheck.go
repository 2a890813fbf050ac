// Package manualcheck checks that the command lines in the manual are valid for a program's commands.
package manualcheck

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// Calls checks that each call of a program in the manual's shell blocks passes the program's flag and argument checks.
// newRoot returns a fresh command tree. The calling test must be two folders below the repository's root.
func Calls(t *testing.T, newRoot func() *cobra.Command) {
	program := newRoot().Name()
	list := exec.CommandContext(t.Context(), "go", "-C", "../../internal/test/manual", "run", "./calls", program)
	list.Stderr = t.Output()
	out, err := list.Output()
	var blocks map[string][][]string
	if err := errors.Join(err, json.Unmarshal(out, &blocks)); err != nil || len(blocks) == 0 {
		t.Fatalf("found no call of %s in the manual: %v", program, err)
	}
	for at, calls := range blocks {
		page, _, _ := strings.Cut(at, ":")
		if _, err := os.Stat("../../" + page); err != nil { // so that go test's cache notices a changed page
			t.Fatal(err)
		}
		for _, args := range calls {
			if err := dryRun(newRoot(), args); err != nil {
				t.Errorf("%s: %s %s: %v", at, program, strings.Join(args, " "), err)
			}
		}
	}
}

// dryRun executes a command line with the commands' actions removed.
func dryRun(root *cobra.Command, args []string) error {
	removeActions(root)
	root.SetArgs(append([]string{}, args...)) // nil would mean the process's own
	root.SetOut(io.Discard)
	root.SilenceErrors = true
	return root.Execute()
}

func removeActions(cmd *cobra.Command) {
	if cmd.Runnable() {
		cmd.RunE = func(*cobra.Command, []string) error { return nil }
	} else if cmd.HasParent() { // for an unknown subcommand below the top level, cobra prints help and returns no error
		cmd.RunE = func(*cobra.Command, []string) error { return errors.New("it lacks a known verb") }
	}
	for _, child := range cmd.Commands() {
		removeActions(child)
	}
}
