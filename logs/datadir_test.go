package logs

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/topology"
)

// A host is some folders in which pipelines are started.
type host struct {
	*testing.T
	root string
}

func newHost(t *testing.T) host {
	h := host{t, t.TempDir()}
	t.Setenv("HOME", h.path("home"))
	h.write("logs/app.log", "first\nsecond\n")
	return h
}

func (h host) path(name string) string { return filepath.Join(h.root, name) }

func (h host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// write saves a file, in which @ stands for the host's root.
func (h host) write(name, text string) {
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
	h.must(os.WriteFile(h.path(name), []byte(strings.ReplaceAll(text, "@", h.root)), 0o600))
}

func pipelineInto(db string) string {
	return "sources: [{name: app, files: {paths: '@/logs/*.log'}}]\nsinks: [{name: db, sqlite: {path: '" + db + "'}}]\n"
}

// run runs a configuration from a working directory, checks that its sink then has each line once, and returns its log.
func (h host) run(config, from string, more ...topology.Setting) string {
	h.Helper()
	h.must(os.MkdirAll(h.path(from), 0o700))
	h.Chdir(h.path(from))
	cfg, err := Load(h.path(config))
	h.must(err)
	settings := more
	if settings == nil {
		settings, err = cfg.Settings()
		h.must(err)
	}
	var log bytes.Buffer
	t := topology.New("test", append(settings, topology.Logger(slog.New(slog.NewTextHandler(&log, nil))))...)
	source := cfg.Sources[0]
	cfg.Sinks[0].Write(t, source.Parse(t, source.ReadOnce(t).Shuffle()).Shuffle())
	run(h.T, t)
	if rows := len(query(h.T, openReader(h.T, cfg), Query{})); rows != 2 {
		h.Fatalf("%s from %s: %d rows\n%s", config, from, rows, &log)
	}
	return log.String()
}

func TestTheDataFolderIsFoundFromAnywhere(t *testing.T) {
	for _, setting := range []string{"topo-data", "state"} {
		h := newHost(t)
		h.write("etc/logs.yaml", pipelineInto("@/logs.db")+"data_dir: ./"+setting)
		if log := h.run("etc/logs.yaml", "shell"); !strings.Contains(log, "first run") || !strings.Contains(log, "etc/"+setting) {
			t.Errorf("the first run says %s", log)
		}
		if !isThere(h.path("shell/" + setting + "/test")) {
			t.Error("the folder is not under its relative name")
		}
		h.must(os.RemoveAll(h.path("shell")))
		if log := h.run("etc/logs.yaml", "cron") + h.run("etc/logs.yaml", "etc"); strings.Contains(log, "data_dir") {
			t.Errorf("later runs say %s", log)
		}
		h.must(os.Rename(h.path("etc"), h.path("moved")))
		h.run("moved/logs.yaml", "elsewhere")
	}
}

func TestADataFolderInTheWorkingDirectoryIsKept(t *testing.T) {
	h := newHost(t)
	h.write("etc/logs.yaml", pipelineInto("@/logs.db"))
	h.run("etc/logs.yaml", "service", topology.DataDir("topo-data"))
	h.run("etc/logs.yaml", "service")
	h.run("etc/logs.yaml", "shell")
	h.run("etc/logs.yaml", "etc")
}

func TestPipelinesDoNotShareADataFolderByAccident(t *testing.T) {
	h := newHost(t)
	h.write("etc/a.yaml", pipelineInto("@/a.db"))
	h.write("etc/b.yaml", pipelineInto("@/${DB}.db"))
	h.run("etc/a.yaml", "a")
	for _, from := range []string{"first", "second"} {
		for _, db := range []string{"b", "c"} {
			t.Setenv("DB", db)
			h.run("etc/b.yaml", db+from)
		}
	}
	h.run("etc/b.yaml", "etc")
}

func TestARelativeStoreHasItsOwnPositions(t *testing.T) {
	h := newHost(t)
	h.write("etc/logs.yaml", pipelineInto("logs.db"))
	h.run("etc/logs.yaml", "one")
	h.run("etc/logs.yaml", "two")
}

func TestAConfigurationInAReadOnlyFolder(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("root can write anywhere")
	}
	h := newHost(t)
	h.write("etc/logs.yaml", pipelineInto("@/logs.db"))
	h.must(os.Chmod(h.path("etc"), 0o500))
	defer func() { h.must(os.Chmod(h.path("etc"), 0o700)) }()
	for _, from := range []string{"etc", "shell", "cron"} {
		h.run("etc/logs.yaml", from)
	}
}

func TestAWorkerFindsTheStandalonePositions(t *testing.T) {
	h := newHost(t)
	h.write("etc/logs.yaml", pipelineInto("@/logs.db"))
	h.run("etc/logs.yaml", "shell")

	t.Setenv("TOPO_TICKET", "any")
	for db, want := range map[string][]string{"@/logs.db": {h.path("etc/topo-data/test/components")}, "@/other.db": nil} {
		h.write("worker/logs.yaml", pipelineInto(db))
		cfg, err := Load(h.path("worker/logs.yaml"))
		h.must(err)
		got := slices.DeleteFunc(cfg.dataDir.StandaloneFolders(), func(folder string) bool { return !isThere(folder) })
		if !slices.Equal(got, want) {
			t.Errorf("a worker that writes to %s looks in %q, want %q", db, got, want)
		}
	}
}

func isThere(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
