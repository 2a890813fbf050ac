package manual

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A Step is a command of a console block, which follows "$ ", and the lines that are shown below it.
type Step struct {
	Command string
	Output  []string
}

// Steps splits a console block.
func (b Block) Steps() []Step {
	var steps []Step
	for line := range strings.Lines(b.Text) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			steps = append(steps, Step{Command: strings.TrimSpace(command)})
		} else if len(steps) > 0 && strings.TrimSpace(line) != "" {
			steps[len(steps)-1].Output = append(steps[len(steps)-1].Output, line)
		}
	}
	return steps
}

// Calls returns the arguments of each call of a program in a sh or console block, also within pipes and substitutions.
// Nothing is run: a variable is empty, and a substitution gives the word "value".
func (b Block) Calls(t testing.TB, program string) (calls [][]string) {
	t.Helper()
	var script string
	switch b.Language {
	case "sh":
		script = b.Text
	case "console":
		for _, step := range b.Steps() {
			script += step.Command + "\n"
		}
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), b.At)
	if err != nil {
		t.Fatal(err)
	}
	standIns := &expand.Config{
		Env:      expand.ListEnviron(),
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error { _, err := io.WriteString(w, "value"); return err },
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && path.Base(call.Args[0].Lit()) == program {
			args, err := expand.Fields(standIns, call.Args[1:]...)
			if err != nil {
				t.Errorf("%s: %v", b.At, err)
			}
			calls = append(calls, args)
		}
		return true
	})
	return calls
}

// CheckCommands holds the pages to a program's tree of commands, of which newRoot makes a fresh one.
//
// A call in a block must pass all the checks that the program makes before it acts. One within prose may leave out
// arguments, so only its command and its flags must exist. And the reference pages must name every command and flag.
func CheckCommands(t *testing.T, newRoot func() *cobra.Command, reference ...string) {
	program := newRoot().Name()
	for _, page := range Pages(t) {
		for _, block := range page.Blocks {
			for _, args := range block.Calls(t, program) {
				if err := rehearse(newRoot(), args); err != nil {
					t.Errorf("%s: %s %s: %v", block.At, program, strings.Join(args, " "), err)
				}
			}
		}
		for _, span := range page.Spans {
			if rest, ok := strings.CutPrefix(span, program+" "); ok {
				if err := lookUp(newRoot(), strings.Fields(rest)); err != nil {
					t.Errorf("%s: %s: %v", page.Path, span, err)
				}
			}
		}
	}

	var described string
	for _, page := range reference {
		described += Text(t, page)
	}
	require := func(word string, cmd *cobra.Command) {
		if !regexp.MustCompile("[ `]" + word + `[^\w-]`).MatchString(described) {
			t.Errorf("%s, of %s, is not in %v", word, cmd.CommandPath(), reference)
		}
	}
	for _, cmd := range family(newRoot()) {
		require(cmd.Name(), cmd)
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "no-descriptions" { // cobra's own
				require("--"+f.Name, cmd)
			}
		})
	}
}

// rehearse executes a command line with every action taken out.
func rehearse(root *cobra.Command, args []string) error {
	for _, cmd := range family(root) {
		if cmd.Runnable() {
			cmd.RunE = func(*cobra.Command, []string) error { return nil }
		} else if cmd.HasParent() { // cobra answers a wrong verb below the first with help, and no error
			cmd.RunE = func(*cobra.Command, []string) error { return errors.New("it lacks a known verb") }
		}
	}
	root.SetArgs(append([]string{}, args...)) // nil would mean the process's own
	root.SetOut(io.Discard)
	return root.Execute()
}

func lookUp(root *cobra.Command, words []string) error {
	cmd, _, err := root.Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	for _, word := range words {
		if word == "--" {
			break
		}
		if name, ok := strings.CutPrefix(word, "--"); ok && cmd.Flag(name) == nil {
			return fmt.Errorf("%s has no flag %s", cmd.CommandPath(), word)
		}
	}
	return nil
}

func family(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, family(child)...)
	}
	return all
}
