package supervisor

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func writeEnv(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func withEnvironment(t *testing.T, cfg Config, own ...string) *supervisor {
	t.Helper()
	s := newSupervisor(cfg)
	var err error
	if s.env, err = newEnvironment(cfg, own, &s.secrets, s.log); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestATopologyGetsOnlyItsOwnVariables(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	writeEnv(t, dir, "shop.env", "DB=shop-password")
	writeEnv(t, dir, "broken.env", "no assignment")
	s := withEnvironment(t, Config{
		EnvDir:   dir,
		EnvFiles: map[string][]string{"": {writeEnv(t, other, "all", "SITE=berlin")}, "billing": {writeEnv(t, other, "b", "CARD=billing-key")}},
		PassEnv:  map[string][]string{"": {"RACK"}, "billing": {"AWS_*"}},
	}, "PATH=/bin", "LC_TIME=C", "HTTP_PROXY=http://proxy", "HTTPS_PROXY=http://me:proxy-password@proxy", "RACK=7",
		"AWS_SECRET_ACCESS_KEY=host-key", "GOOGLE_TOKEN=token", "TOPO_CERTS=/etc/topo")
	if got := s.secrets.hide("shop-password billing-key host-key http://proxy"); got != "[secret] [secret] [secret] http://proxy" {
		t.Errorf("before any start, as for an adopted worker, it shows %s", got)
	}

	writeEnv(t, dir, "new.env", "DB=new-password")
	const host = "PATH=/bin LC_TIME=C HTTP_PROXY=http://proxy RACK=7 "
	for topology, want := range map[string]string{
		"shop":    host + "SITE=berlin DB=shop-password GIVEN=1",
		"new":     host + "SITE=berlin DB=new-password GIVEN=1",
		"billing": host + "AWS_SECRET_ACCESS_KEY=host-key SITE=berlin CARD=billing-key GIVEN=1",
		"plain":   host + "SITE=berlin GIVEN=1",
	} {
		env, _, err := s.workerEnv(topology, &topov1.Program{Env: []string{"GIVEN=1"}})
		if got := strings.Join(env, " "); err != nil || got != want {
			t.Errorf("%s gets %s, %v; want %s", topology, got, err, want)
		}
	}
	if _, _, err := s.workerEnv("broken", nil); err == nil || !strings.Contains(err.Error(), "broken.env: line 1") {
		t.Errorf("a bad file gives %v", err)
	}

	writeEnv(t, dir, "shop.env", "DB=shop-password-2")
	if _, _, err := s.workerEnv("shop", nil); err != nil || s.secrets.hide("shop-password shop-password-2") != "[secret] [secret]" {
		t.Errorf("after a change, the old or the new value is shown: %v", err)
	}

	const cause = "set AWS_SECRET_ACCESS_KEY"
	explained := s.env.explain("shop", cause, "")
	if !strings.Contains(explained, filepath.Join(dir, "shop.env")) || !strings.Contains(explained, "--pass-env shop=AWS_SECRET_ACCESS_KEY") {
		t.Errorf("got %s", explained)
	}
	for topology, text := range map[string]string{"billing": cause, "plain": "MY_GOOGLE_TOKEN is not set"} {
		if got := s.env.explain(topology, text, ""); got != text {
			t.Errorf("%s is told %s", topology, got)
		}
	}

	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if _, _, err := s.workerEnv("shop", nil); err == nil {
		t.Error("it starts without its secrets when the folder is gone")
	}
}

func TestTheSupervisorsKeysOpenOnlyItsOwnStore(t *testing.T) {
	dir := t.TempDir()
	writeEnv(t, dir, "billing.env", "AWS_ACCESS_KEY_ID=billing")
	s := withEnvironment(t, Config{EnvDir: dir, Checkpoints: "s3://ours"}, "AWS_ACCESS_KEY_ID=host")
	for _, c := range []struct {
		topology, url string
		want          []string
	}{
		{"billing", "s3://ours", []string{"AWS_ACCESS_KEY_ID=billing"}},
		{"shop", "s3://ours", []string{"AWS_ACCESS_KEY_ID=host"}},
		{"shop", "s3://theirs", nil},
	} {
		if got, err := s.credentialsFor(c.topology, c.url, nil); err != nil || !slices.Equal(got.Env, c.want) {
			t.Errorf("%s is opened for %s with %q, %v", c.url, c.topology, got.Env, err)
		}
	}
}

func TestFilesAreJudgedByTheWorkersRights(t *testing.T) {
	if os.Geteuid() != 0 || runtime.GOOS != "linux" {
		t.Skip("only root, on Linux, can act as another user")
	}
	dir := t.TempDir()
	path := writeEnv(t, dir, "shop.env", "AWS_PROFILE=shop")
	chmod := func(path string, mode os.FileMode) {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	chmod(filepath.Dir(dir), passable)
	chmod(dir, passable)
	s := withEnvironment(t, Config{EnvDir: dir})
	s.users = users{"": {name: "nobody", uid: 65534, gid: 65534}}
	if _, _, err := s.workerEnv("shop", nil); err != nil {
		t.Error(err)
	}
	process, err := s.credentialsFor("shop", "s3://theirs", nil)
	if _, readErr := process.ReadFile(path); err != nil || !os.IsPermission(readErr) || process.User.Uid != 65534 {
		t.Errorf("credentials are found with root's rights: %v, %v", err, readErr)
	}
	chmod(path, 0o644)
	if _, _, err := s.workerEnv("shop", nil); err == nil || !strings.Contains(err.Error(), "mode 600") {
		t.Errorf("a file that all can read gives %v", err)
	}
}

func TestDoubtfulSettingsAreWarnedOf(t *testing.T) {
	dir := t.TempDir()
	closed := filepath.Join(dir, "closed")
	if err := errors.Join(os.Chmod(filepath.Dir(dir), passable), os.Chmod(dir, passable), os.Mkdir(closed, 0o700)); err != nil {
		t.Fatal(err)
	}
	open, behind := writeEnv(t, dir, "open.env", "DB=password"), writeEnv(t, closed, "behind.env", "DB=password")
	writeEnv(t, dir, "private.env", "DB=password")
	for _, path := range []string{open, behind, writeEnv(t, dir, "harmless.env", "TZ=Europe/Berlin")} {
		if err := os.Chmod(path, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for above := filepath.Dir(dir); above != "/"; above = filepath.Dir(above) {
		if info, err := os.Stat(above); err != nil || info.Mode()&0o001 == 0 {
			t.Skip("other users cannot reach the temporary folder")
		}
	}
	var log strings.Builder
	e, err := newEnvironment(Config{
		EnvDir: dir, EnvFiles: map[string][]string{"": {behind}},
		PassEnv: map[string][]string{"shop": {"NOPE", "RACK", "RA*"}, "": {"AWS_*"}},
	}, []string{"RACK=7"}, &secrets{}, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = e.of("open", nil, nil)
	if got := log.String(); err != nil || strings.Count(got, "level=WARN") != 3 ||
		!strings.Contains(got, open) || !strings.Contains(got, "shop=NOPE") || !strings.Contains(got, "AWS_*") {
		t.Errorf("got %v, and the log\n%s", err, got)
	}
}

func TestAMisnamedFileOfSecretsIsReportedOnce(t *testing.T) {
	dir := t.TempDir()
	writeEnv(t, dir, "billing.env", "DB=password")
	writeEnv(t, dir, "early.txt", "DB=password")
	var log strings.Builder
	e, err := newEnvironment(Config{EnvDir: dir}, nil, new(secrets), slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil || !strings.Contains(log.String(), "early.txt") {
		t.Fatalf("at the start it logged %q: %v", &log, err)
	}
	writeEnv(t, dir, "shop", "DB=password")
	for range 2 {
		_, _ = e.privateFiles("shop")
	}
	if strings.Count(log.String(), "not named TOPOLOGY.env") != 2 {
		t.Errorf("it logged:\n%s", &log)
	}
}
