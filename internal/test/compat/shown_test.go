package compat

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/topo/topo/internal/test/manual"
)

// shown returns the part of the API that the examples use, or that the manual names.
func shown(t *testing.T, api []declaration) []declaration {
	used, pages := usedByExamples(t), namesOnPages(t)
	return slices.DeleteFunc(slices.Clone(api), func(d declaration) bool {
		return !used[d.place] && !slices.ContainsFunc(pages, func(names map[string]bool) bool { return isNamed(d, names) })
	})
}

// usedByExamples returns the places of the declarations that examples/, the starter of `topo new`, the Example
// functions and the manual's Go fragments refer to.
func usedByExamples(t *testing.T) map[string]bool {
	isExample := regexp.MustCompile(`/examples/.*\.go$|/_starter/|/(example|fragments)\w*_test\.go$`)
	cfg := packages.Config{Mode: packages.LoadSyntax, Tests: true, Dir: manual.Root}
	patterns := []string{"./examples/...", "./cmd/topo/internal/project/_starter"}
	for _, file := range manual.Files(t, "**/example*_test.go") {
		patterns = append(patterns, "./"+path.Dir(file))
	}
	loaded := load(t, &cfg, patterns...)
	cfg.Dir = filepath.Join(manual.Root, "internal/test")
	loaded = append(loaded, load(t, &cfg, "./manual")...)

	used := map[string]bool{}
	for _, pkg := range loaded {
		for name, object := range pkg.TypesInfo.Uses {
			file := pkg.Fset.Position(name.Pos()).Filename
			testOfAnExample := strings.Contains(file, "/examples/") && strings.HasSuffix(file, "_test.go")
			if isExample.MatchString(file) && !testOfAnExample {
				used[placeOf(pkg, object)] = true
			}
		}
	}
	return used
}

// usualVariables has the type for which a variable stands in prose, as in "t.Status()".
var usualVariables = map[string]string{"t.": "Topology", "task.": "Task", "c.": "Context"}

// namesOnPages returns, for each page, the words of its code: each word alone, and with the word before it, as in
// "topology.Run", "Config.Brokers" and "bolt/hbase". A package's name is there with a dot after it.
func namesOnPages(t *testing.T) (pages []map[string]bool) {
	word := regexp.MustCompile(`(\w+[./])?(\w+\.)?(\w+)`)
	for _, page := range manual.Pages(t) {
		if strings.HasPrefix(page.Path, "docs/internals/") || page.Path == "CONTRIBUTING.md" || page.Path == "CHANGELOG.md" {
			continue
		}
		code := slices.Clone(page.Spans)
		for _, block := range page.Blocks {
			if block.Language == "go" {
				code = append(code, block.Text)
			}
		}
		names := map[string]bool{"topology.": true} // every page is about that package
		for _, m := range word.FindAllStringSubmatch(strings.Join(code, " "), -1) {
			for _, name := range []string{m[0], m[1], m[2], m[3], m[1] + strings.TrimSuffix(m[2], ".")} {
				names[name] = true
			}
			names[usualVariables[m[1]]] = true
		}
		pages = append(pages, names)
	}
	return pages
}

// isNamed reports whether a page shows a declaration: the page must name its package, its owner and itself.
func isNamed(d declaration, names map[string]bool) bool {
	inPackage := names[d.pkg.Name()+"."] || names[strings.TrimPrefix(d.pkg.Path(), module+"/")]
	return inPackage && (d.owner == "" || names[d.owner] || names[d.owner+"."] || names[d.pkg.Name()+"."+d.owner]) &&
		(names[d.name] || names[d.name+"."] || names[d.pkg.Name()+"."+d.name])
}
