package manual

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

// commands has the flags of each command, inherited ones included, by the words that call it: "topo nodes drain".
type commands map[string][]string

var (
	flagInHelp    = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`)
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) `)
	flagInProse   = regexp.MustCompile(`^--[a-z][\w-]*`)
)

// learn adds a command and those below it, from what their --help prints.
func (c commands) learn(t *testing.T, bin string, words ...string) {
	out, err := exec.CommandContext(t.Context(), filepath.Join(bin, words[0]), slices.Concat(words[1:], []string{"--help"})...).Output()
	if err != nil {
		t.Fatalf("%v --help: %v", words, err)
	}
	head, flags, _ := strings.Cut(string(out), "\nFlags:\n")
	name := strings.Join(words, " ")
	for _, match := range flagInHelp.FindAllStringSubmatch(flags, -1) {
		c[name] = append(c[name], match[1])
	}
	_, children, _ := strings.Cut(head, "\nAvailable Commands:\n")
	for _, match := range commandInHelp.FindAllStringSubmatch(children, -1) {
		c.learn(t, bin, slices.Concat(words, match[1:])...)
	}
}

// find returns the command that a command line calls, or "" if it calls another program.
func (c commands) find(words []string) (name string) {
	for _, word := range words {
		if longer := strings.TrimSpace(name + " " + word); c[longer] != nil {
			name = longer
		} else if name == "" {
			break
		}
	}
	return name
}

// flagsIn returns the flags among some words, up to the "--" after which they are a topology's own.
func flagsIn(words []string) (flags []string) {
	for _, word := range words {
		if word == "--" {
			break
		}
		if flag := flagInProse.FindString(word); flag != "" {
			flags = append(flags, flag)
		}
	}
	return flags
}

// checkProse checks the commands and flags that a page names outside its blocks. A flag that stands by itself must
// belong to a command that the page names, since another command may have a flag of the same name.
func (c commands) checkProse(t *testing.T, page Page) {
	var offered, bare []string
	for _, block := range page.Blocks {
		for _, program := range []string{"topo", "logtopology"} {
			for _, args := range block.Calls(t, program) {
				offered = append(offered, c[c.find(append([]string{program}, args...))]...)
			}
		}
	}
	for _, span := range page.Spans {
		words := strings.Fields(span)
		name := c.find(words)
		if name == "" {
			if flagInProse.MatchString(span) {
				bare = append(bare, flagsIn(words)...)
			}
			continue
		}
		offered = append(offered, c[name]...)
		if !strings.Contains(name, " ") && len(words) > 1 && words[1][0] >= 'a' && words[1][0] <= 'z' {
			t.Errorf("%s: %s: there is no such command", page.Path, span)
		}
		for _, flag := range flagsIn(words) {
			if !slices.Contains(c[name], flag) {
				t.Errorf("%s: %s has no flag %s", page.Path, name, flag)
			}
		}
	}
	if !strings.HasPrefix(page.Path, "docs/") { // an example's page has that example's flags
		return
	}
	for _, flag := range bare {
		if !slices.Contains(offered, flag) {
			t.Errorf("%s: no command on this page has the flag %s: write the command before it", page.Path, flag)
		}
	}
}

func TestManualFitsTheCommands(t *testing.T) {
	t.Parallel()
	bin, all := t.TempDir(), commands{}
	if err := testserver.Build(bin, "-ldflags=-s", Root+"/cmd/topo", Root+"/examples/logtopology"); err != nil {
		t.Fatal(err)
	}
	all.learn(t, bin, "topo")
	all.learn(t, bin, "logtopology")
	for _, page := range Pages(t) {
		all.checkProse(t, page)
	}

	described := map[string]string{}
	for program, pages := range map[string]string{"topo": "docs/reference/cli.md", "logtopology": "docs/{logs,connectors,cluster}/*.md"} {
		for _, page := range Files(t, pages) {
			described[program] += Text(t, page)
		}
	}
	for name, flags := range all {
		words := strings.Fields(name)
		if slices.Contains(words, "completion") || slices.Contains(words, "help") { // cobra's own
			continue
		}
		for _, word := range append(flags, words[len(words)-1]) {
			if word != "--help" && !regexp.MustCompile("[ `]"+word+`[^\w-]`).MatchString(described[words[0]]) {
				t.Errorf("%s, of %s, is not in the manual", word, name)
			}
		}
	}
}
