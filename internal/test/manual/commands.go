package manual

import (
	"io"
	"path"
	"strings"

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
func (b Block) Calls(t Failer, program string) (calls [][]string) {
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
				t.Fatalf("%s: %v", b.At, err)
			}
			calls = append(calls, args)
		}
		return true
	})
	return calls
}
