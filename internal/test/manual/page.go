// Package manual reads the project's Markdown pages, so that tests can hold them to the code. Its tests check the
// links, the Go, the YAML, the commands and flags in prose, and the tutorial.
package manual

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Root is the checkout, as seen from this folder.
const Root = "../../.."

// A Failer is told of a page that cannot be read: a *testing.T, or a *log.Logger.
type Failer interface {
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// A Page is what can be checked of one Markdown file.
type Page struct {
	Path    string // from Root
	Blocks  []Block
	Spans   []string // the code within prose and tables
	Links   []string
	Anchors map[string]bool // of its headings, as GitHub makes them
}

// A Block is fenced code.
type Block struct {
	At       string // PATH:LINE
	Language string
	File     string // the word after the language, which names the file that a reader is to save it as
	Text     string
}

// Pages returns every page.
func Pages(t Failer) []Page {
	var pages []Page
	for _, path := range Files(t, "{*.md,docs/**/*.md,examples/**/*.md}") {
		pages = append(pages, Read(t, path))
	}
	return pages
}

// Files returns the paths from Root that match a pattern. There must be some.
func Files(t Failer, pattern string) []string {
	paths, err := doublestar.Glob(os.DirFS(Root), pattern, doublestar.WithNoFollow())
	if len(paths) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	return paths
}

// Text returns the content of the file at a path from Root.
func Text(t Failer, path string) string {
	data, err := fs.ReadFile(os.DirFS(Root), filepath.Clean(path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Read returns the page at a path from Root.
func Read(t Failer, path string) Page {
	source := []byte(Text(t, path))
	page := Page{Path: path, Anchors: map[string]bool{}}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	for _, node := range descendants(document) {
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			block := Block{At: path, Text: string(node.Lines().Value(source))}
			if node.Info != nil {
				block.At += ":" + strconv.Itoa(1+bytes.Count(source[:node.Info.Segment.Start], []byte("\n")))
				block.Language, block.File, _ = strings.Cut(string(node.Info.Value(source)), " ")
			}
			page.Blocks = append(page.Blocks, block)
		case *ast.CodeSpan:
			page.Spans = append(page.Spans, plain(node, source))
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Heading:
			words := punctuation.ReplaceAllString(strings.ToLower(plain(node, source)), "")
			page.Anchors[strings.ReplaceAll(words, " ", "-")] = true
		}
	}
	return page
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

func plain(node ast.Node, source []byte) string {
	var all []byte
	for _, node := range descendants(node) {
		if part, ok := node.(*ast.Text); ok {
			all = append(all, part.Value(source)...)
		}
	}
	return strings.ReplaceAll(string(all), "\n", " ")
}

func descendants(root ast.Node) []ast.Node {
	nodes := []ast.Node{root}
	for child := root.FirstChild(); child != nil; child = child.NextSibling() {
		nodes = append(nodes, descendants(child)...)
	}
	return nodes
}
