package manual

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/topo/topo/logs"
)

func (b Block) isGoFile() bool { return b.Language == "go" && strings.HasPrefix(b.Text, "package ") }

func save(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// goFiles saves a page's whole Go files in one folder. Named on its command line, they build in this module.
func goFiles(t *testing.T, page Page) (paths []string) {
	dir := t.TempDir()
	for _, block := range page.Blocks {
		if block.isGoFile() {
			paths = append(paths, save(t, filepath.Join(dir, cmp.Or(block.File, "main.go")), block.Text))
		}
	}
	return paths
}

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, out)
	}
	return string(out)
}

func TestManualProgramInTheREADMERuns(t *testing.T) {
	t.Parallel()
	out := goTool(t, append([]string{"run"}, goFiles(t, Read(t, "README.md"))...)...)
	if words := slices.Sorted(strings.FieldsSeq(out)); strings.Join(words, " ") != "be be not or to to" {
		t.Errorf("it printed:\n%s", out)
	}
}

func TestManualProgramsBuildAndPassTheirTests(t *testing.T) {
	t.Parallel()
	for _, page := range Pages(t) {
		if files := goFiles(t, page); len(files) > 0 {
			t.Run(page.Path, func(t *testing.T) { goTool(t, append([]string{"test", "-vet=off"}, files...)...) })
		}
	}
}

// squeeze makes each run of white space one space, and puts one at each end.
func squeeze(text string) string { return " " + strings.Join(strings.Fields(text), " ") + " " }

func TestManualFragmentsAreCompiled(t *testing.T) {
	var sources []string
	for _, file := range Files(t, "{internal/test/manual/fragments*_test.go,examples/**/*.go,**/example_test.go}") {
		sources = append(sources, squeeze(Text(t, file)))
	}
	for _, page := range Pages(t) {
		for _, block := range page.Blocks {
			if block.Language != "go" || block.isGoFile() {
				continue
			}
			for paragraph := range strings.SplitSeq(block.Text, "\n\n") {
				want := squeeze(paragraph)
				if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, want) }) {
					t.Errorf("%s: this is in no example, nor in internal/test/manual/fragments_test.go:\n%s", block.At, paragraph)
				}
			}
		}
	}
}

// A block of YAML is a log pipeline's configuration, which may leave out its sources or its sinks, or else Prometheus's.
func TestManualYAMLLoads(t *testing.T) {
	for _, page := range Pages(t) {
		for _, block := range page.Blocks {
			if block.Language != "yaml" {
				continue
			}
			var keys map[string]any
			if err := yaml.Unmarshal([]byte(block.Text), &keys); err != nil {
				t.Errorf("%s: %v", block.At, err)
				continue
			}
			if keys["scrape_configs"] != nil {
				continue
			}
			whole := block.Text
			if keys["sources"] == nil {
				whole += "sources: [{name: shop, files: {paths: shop.log}}]\n"
			}
			if keys["sinks"] == nil {
				whole += "sinks: [{name: store, sqlite: {path: logs.db}}]\n"
			}
			if _, err := logs.Load(save(t, filepath.Join(t.TempDir(), "block.yaml"), whole)); err != nil {
				t.Errorf("%s: %v", block.At, err)
			}
		}
	}
}
