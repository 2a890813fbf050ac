package supervisor

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/topo/topo/internal/stored"
)

func TestEnvFileAsPeopleSaveIt(t *testing.T) {
	const clean = "A=one two\nB=x=#$y\nC=\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, file := range []string{
		clean, utf16, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"# the store\n\n  export A = \"one two\" \nB='x=#$y'\nC=\"\"",
	} {
		env, err := parseEnv(strings.NewReader(file))
		if want := []string{"A=one two", "B=x=#$y", "C="}; err != nil || !slices.Equal(env, want) {
			t.Errorf("%q gives %q, %v", file, env, err)
		}
	}
	for _, line := range []string{"hunter2", "A: hunter2=", `A="hunter2`, "=hunter2", "TOPO_TICKET=hunter2"} {
		_, err := parseEnv(strings.NewReader("OK=1\n" + line))
		if err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want its number and not its text", line, err)
		}
	}
}

func TestOldSecretsStayHidden(t *testing.T) {
	var s secrets
	path := filepath.Join(t.TempDir(), "env")
	for _, file := range []string{"KEY=hunter2\nDEBUG=1", "KEY=hunter2-longer"} {
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := s.load(path); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := s.hide("try 1: hunter2, hunter2-longer"), "try 1: [secret], [secret]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSecretsAreHiddenBetweenQuotes(t *testing.T) {
	const secret = `hun"ter\2&`
	var s secrets
	path := filepath.Join(t.TempDir(), "env")
	if err := os.WriteFile(path, []byte("KEY="+secret), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := s.load(path); err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	slog.New(slog.NewTextHandler(&text, nil)).Info(secret)
	slog.New(slog.NewJSONHandler(&text, nil)).Info(secret)
	value, _ := stored.Marshal(new(secret))
	tapped, _ := stored.JSON(value)
	marshalled, _ := json.Marshal(secret)
	if got := s.hide(text.String() + string(tapped) + string(marshalled)); strings.Count(got, `"[secret]"`) != 4 {
		t.Errorf("got %s", got)
	}
}
