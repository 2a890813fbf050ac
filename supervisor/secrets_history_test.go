package supervisor

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// restarted returns a supervisor that has just started on dir.
func restarted(t *testing.T, dir string, cfg Config, own ...string) *supervisor {
	t.Helper()
	s := withEnvironment(t, cfg, own...)
	s.dir = dir
	if err := s.recallSecrets(); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *supervisor) give(t *testing.T, topology string) {
	t.Helper()
	_, given, err := s.workerEnv(topology, nil)
	if err := errors.Join(err, s.rememberSecrets(topology, given)); err != nil {
		t.Fatal(err)
	}
}

func TestFormerSecretsStayHiddenAfterARestart(t *testing.T) {
	dir, cfg := t.TempDir(), Config{EnvDir: t.TempDir(), PassEnv: map[string][]string{"shop": {"KEY"}}}
	for _, n := range []string{"1", "2"} {
		writeEnv(t, cfg.EnvDir, "shop.env", "DB=password-"+n)
		restarted(t, dir, cfg, "KEY=pass/key-"+n).give(t, "shop")
	}
	writeEnv(t, cfg.EnvDir, "shop.env", "DB=password-2\na typo")
	s := restarted(t, dir, cfg, "KEY=pass/key-2")
	for _, text := range []string{
		"password-1", "password-2", "pass/key-1", "pass/key-2", "pass%2Fkey-1", base64.StdEncoding.EncodeToString([]byte("pass/key-1")),
	} {
		if got := s.secrets.hide("a " + text + " pass/key-3"); got != "a [secret] pass/key-3" {
			t.Errorf("%s gives %s", text, got)
		}
	}

	path := s.historyPath("shop")
	if data, err := os.ReadFile(path); err != nil || bytes.Contains(data, []byte("pass/key")) {
		t.Errorf("a value that was in no file is on disk: %q, %v", data, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the history is %v, %v", info, err)
	}
}

func TestAStoredHistoryOpensBesideADamagedOne(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, historyFolder), os.DirFS("testdata/secrets")); err != nil {
		t.Fatal(err)
	}
	writeEnv(t, filepath.Join(dir, historyFolder), "damaged", "")
	if got := restarted(t, dir, Config{}).secrets.hide("from-a-file passed-on"); got != "[secret] [secret]" {
		t.Errorf("got %s", got)
	}
}

func TestSecretsAreForgottenWithTheLastThingThatCouldShowThem(t *testing.T) {
	s := restarted(t, t.TempDir(), Config{EnvFiles: map[string][]string{"": {writeEnv(t, t.TempDir(), "all", "DB=password")}}})
	kept := map[string]bool{"running": true, "elsewhere": true, "logged": true, "lettered": true, "gone": false}
	for topology := range kept {
		s.give(t, topology)
	}
	snap := etcdstate.NewSnapshot()
	s.workers[workerID{topology: "running"}], snap.Topologies["elsewhere"] = &worker{}, &privatepb.Topology{}
	err := errors.Join(os.MkdirAll(filepath.Join(s.dir, "logs", "logged"), 0o700), os.MkdirAll(s.dataDir("gone"), 0o700))
	if err != nil {
		t.Fatal(err)
	}
	letters := deadletter.NewWriter(deadletter.Dir(s.dataDir("lettered")), 1<<20)
	if err := errors.Join(letters.Append([]deadletter.Letter{{ID: "a", Time: time.Now()}}), letters.Close()); err != nil {
		t.Fatal(err)
	}
	if err := s.collectSecrets(snap); err != nil {
		t.Fatal(err)
	}
	for topology, want := range kept {
		if _, err := os.Stat(s.historyPath(topology)); errors.Is(err, fs.ErrNotExist) == want {
			t.Errorf("the history of %s: %v; want it kept: %v", topology, err, want)
		}
	}
}
