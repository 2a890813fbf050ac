package sink

import (
	"os"
	"slices"
	"testing"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/source"
)

func mustFile(t testing.TB, text string) *File {
	t.Helper()
	doc, err := conf.Parse("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	root, file := doc.Root().Map(), &File{Path: "f"}
	for _, v := range root.Need("sources").List() {
		m := v.Map()
		file.Sources = append(file.Sources, source.Read(m, m.Need("name").String("")))
	}
	for _, v := range root.Need("sinks").List() {
		m := v.Map()
		s := Read(m, m.Need("name").String(""), file)
		for _, name := range m.Get("from").List() {
			s.From = append(s.From, file.Sources[slices.IndexFunc(file.Sources, func(from *source.Source) bool { return from.Name == name.String("") })])
		}
		if s.From == nil {
			s.From = file.Sources
		}
		m.Close()
		file.Sinks = append(file.Sinks, s)
	}
	if err := doc.Err(); err != nil {
		t.Fatal(err)
	}
	return file
}

// fileAt saves a configuration, and reads it as the file at that path.
func fileAt(t *testing.T, path, text string) *File {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file := mustFile(t, text)
	file.Path, file.RealPath = path, path
	return file
}
