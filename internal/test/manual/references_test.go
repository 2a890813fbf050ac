package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func exists(name string) bool {
	_, err := os.Stat(path.Join(Root, name))
	return err == nil
}

func TestManualLinksResolve(t *testing.T) {
	anchors := map[string]map[string]bool{}
	pages := Pages(t)
	for _, page := range pages {
		anchors[page.Path] = page.Anchors
	}
	for _, page := range pages {
		for _, link := range page.Links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := page.Path
			if file != "" {
				target = path.Join(path.Dir(page.Path), file)
			}
			if !exists(target) || anchor != "" && !anchors[target][anchor] {
				t.Errorf("%s: the link %s leads nowhere", page.Path, link)
			}
		}
	}
}

func TestManualIsListedInTheREADME(t *testing.T) {
	links := Read(t, "README.md").Links
	for _, page := range Files(t, "docs/**/*.md") {
		if !slices.Contains(links, page) {
			t.Errorf("README.md does not list %s", page)
		}
	}
}

func TestManualHasThePagesThatTheCodeNames(t *testing.T) {
	mention := regexp.MustCompile(`\bdocs/[A-Za-z/-]+\.md`)
	for _, file := range Files(t, "{**/*.{go,proto,yaml,service},Makefile}") {
		for _, page := range mention.FindAllString(Text(t, file), -1) {
			if !exists(page) {
				t.Errorf("%s names %s, which is not there", file, page)
			}
		}
	}
}

func TestManualNamesRealTargets(t *testing.T) {
	makefile := Text(t, "Makefile")
	for _, page := range Pages(t) {
		var calls [][]string
		for _, block := range page.Blocks {
			calls = append(calls, block.Calls(t, "make")...)
		}
		for _, span := range page.Spans {
			if rest, ok := strings.CutPrefix(span, "make "); ok {
				calls = append(calls, strings.Fields(rest))
			}
		}
		for _, word := range slices.Concat(calls...) {
			if !strings.Contains(word, "=") && !strings.Contains(makefile, "\n"+word+":") {
				t.Errorf("%s: the Makefile has no target %s", page.Path, word)
			}
		}
	}
}

func TestManualNamesRealPaths(t *testing.T) {
	inCheckout := regexp.MustCompile(`^(\./)?((bolt|cmd|deploy|examples|internal|logs/internal|spout|topology)/[\w./-]*\w)$`)
	for _, page := range Pages(t) {
		words := slices.Clone(page.Spans)
		for _, block := range page.Blocks {
			words = append(words, slices.Concat(slices.Concat(block.Calls(t, "go"), block.Calls(t, "topo"))...)...)
		}
		for _, word := range words {
			if match := inCheckout.FindStringSubmatch(word); match != nil && !exists(match[2]) {
				t.Errorf("%s: there is no %s", page.Path, word)
			}
		}
	}
}

func TestManualNamesRealSymbols(t *testing.T) {
	declared := map[string]map[string]bool{} // by package name; the two that are called kafka count as one
	for _, name := range Files(t, "{topology,spout,bolt,logs,nimbus,supervisor}/**/*.go") {
		if strings.Contains(name, "/internal/") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, Text(t, name), parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		if declared[file.Name.Name] == nil {
			declared[file.Name.Name] = map[string]bool{}
		}
		maps.Copy(declared[file.Name.Name], topLevelNames(file))
	}
	qualified := regexp.MustCompile(`(?:^|[^\w.])([a-z]+)\.([A-Z]\w*[a-z]\w*)`)
	for _, page := range Pages(t) {
		for _, match := range qualified.FindAllStringSubmatch(strings.Join(page.Spans, " "), -1) {
			if names := declared[match[1]]; names != nil && !names[match[2]] {
				t.Errorf("%s: package %s has no %s", page.Path, match[1], match[2])
			}
		}
	}
}

func topLevelNames(file *ast.File) map[string]bool {
	names := map[string]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				names[node.Name.Name] = true
			}
			return false
		case *ast.TypeSpec:
			names[node.Name.Name] = true
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names[name.Name] = true
			}
		}
		return true
	})
	return names
}
