package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestRemaskReportsAnImmutableSinkAndGoesOn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "logs.yaml")
	text := "sources: [{name: in, files: {paths: x}, format: json, clean: [{mask: {fields: [password]}}]}]\n" +
		"sinks: [{name: bus, kafka: {brokers: '127.0.0.1:1', topic: logs}}, {name: db, sqlite: {path: '" + path + ".db'}}]"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(name, "remask", "-c", path).CombinedOutput()
	exit, _ := errors.AsType[*exec.ExitError](err)
	const want = "db: changed 0\nwarning: bus: the stored records cannot be changed"
	if exit == nil || exit.ExitCode() != 3 || !strings.Contains(string(out), want) {
		t.Errorf("%v: %s", err, out)
	}
}
