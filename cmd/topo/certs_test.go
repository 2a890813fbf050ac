package main

import (
	"os"
	"path/filepath"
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
