package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestCerts(t *testing.T) {
	t.Parallel()
	u := user{t: t, dir: t.TempDir()}
	type holder struct {
		Role, Name, Folder string
		Expires            time.Time
	}
	days := func(h holder) int { return int(time.Until(h.Expires).Round(24*time.Hour).Hours() / 24) }

	mustSay(t, u.fails(1, "certs", "my certs"), "name some holders")
	mustSay(t, u.fails(2, "certs", "admin=ada"), "a folder first")
	mustSay(t, u.fails(2, "certs", "my certs", "admin=ada", "boss=bo"), `no role "boss"`)
	mustSay(t, u.fails(1, "certs", "my certs", "admin=ada", "--days", "0"), "--days")
	if entries, _ := os.ReadDir(u.dir); len(entries) > 0 {
		t.Errorf("a refused command made %v", entries)
	}

	mustSay(t, u.ok("certs", "my certs", "admin=ada", "--days", "7"), filepath.Join("my certs", "admin-ada"))
	got := decode[[]holder](u, "certs", "my certs", "supervisor=web-1")
	if len(got) != 2 || days(got[0]) != 7 || got[1].Name != "web-1" || days(got[1]) != 365 {
		t.Errorf("after adding a holder: %+v", got)
	}
	write(t, filepath.Join(u.dir, got[0].Folder, "identity.pem"), "oops")
	mustSay(t, u.ok("certs", "my certs"), "damaged")
	got = decode[[]holder](u, "certs", "my certs", "--renew", "--days", "30")
	if len(got) != 2 || days(got[0]) != 30 || days(got[1]) != 30 {
		t.Errorf("after a renewal: %+v", got)
	}

	mustSay(t, u.fails(1, "certs", "my certs", "--revoke", "admin=adda"), `there is no admin "adda"`)
	mustSay(t, u.fails(1, "certs", "my certs", "--revoke", "supervisor=web-1"), "replace the authority")
	u.ok("certs", "my certs", "--revoke", "admin=ada")
	mustSay(t, u.ok("certs", "my certs", "--renew"), "revoked")
	mustSay(t, u.fails(1, "certs", "my certs", "admin=ada"), "choose another")
}

func TestCertsSaysWhenAFolderIsTheWrongOne(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "certs")
	for i, holder := range []string{"admin=ada", "admin=bo"} {
		var out strings.Builder
		root := new(cli).root()
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs([]string{"certs", dir, holder})
		if err := root.Execute(); err != nil || strings.Contains(out.String(), "Created a new authority") != (i == 0) {
			t.Errorf("for %s it printed %q: %v", holder, &out, err)
		}
	}
	u, ada := user{t: t, dir: dir}, filepath.Join(dir, "admin-ada")
	mustSay(t, u.fails(1, "certs", ada), "is one holder's folder")
	mustSay(t, u.fails(1, "list", "--certs", filepath.Join(ada, "identity.pem")), "is a file: name the folder")
}
