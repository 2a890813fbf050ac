package home

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func idIn(t *testing.T, dir string) (string, error) {
	t.Helper()
	h, err := Claim("a supervisor", dir)
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	return h.ID()
}

func TestAFolderKeepsAnIDOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	first, err := idIn(t, dir)
	again, _ := idIn(t, dir)
	other, _ := idIn(t, t.TempDir())
	if err != nil || again != first || other == first {
		t.Errorf("the folder is %q and then %q, and another is %q: %v", first, again, other, err)
	}
}

func TestTheStoredFormIsPinned(t *testing.T) {
	for text, want := range map[string]string{"web1-k3j5m2qa\n": "web1-k3j5m2qa", "\ufeffweb1\r\n": "web1", "": "", "../up\n": ""} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "id"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := idIn(t, dir)
		if damaged := err != nil && strings.Contains(err.Error(), "is damaged"); got != want || damaged != (want == "") {
			t.Errorf("a file with %q gives %q, %v", text, got, err)
		}
	}
}
