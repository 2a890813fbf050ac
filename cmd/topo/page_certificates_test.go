//go:build services

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/testserver"
)

// openAs starts a Chromium that has imported a holder's certificate as docs/cluster/web.md says, and shows it to the page unasked.
func openAs(t *testing.T, certs, page, hash string) *browser {
	t.Helper()
	home := t.TempDir()
	keys, bundle := filepath.Join(home, ".pki", "nssdb"), filepath.Join(home, "identity.p12")
	must(0, os.MkdirAll(keys, 0o700))
	for _, command := range [][]string{
		{"openssl", "pkcs12", "-export", "-in", filepath.Join(certs, "identity.pem"), "-passout", "pass:", "-out", bundle},
		{"certutil", "-N", "-d", "sql:" + keys, "--empty-password"},
		{"pk12util", "-i", bundle, "-d", "sql:" + keys, "-W", ""},
	} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s\nThis needs Debian's packages openssl and libnss3-tools.", command[0], err, out)
		}
	}
	anyCertificate := args{page + ",*": args{"setting": args{"filters": []args{{}}}}}
	settings := args{"profile": args{"content_settings": args{"exceptions": args{"auto_select_certificate": anyCertificate}}}}
	write(t, filepath.Join(home, "Default", "Preferences"), string(must(json.Marshal(settings))))
	// The certificate of a nimbus names no host, and a visitor would click past the warning.
	return startChromiumIn(t, home, "--ignore-certificate-errors").open(t, page+"/"+hash)
}

func TestCertificatesInChromium(t *testing.T) {
	t.Parallel()
	v, web := newVault(t), testserver.FreeAddr(t)
	v.start("nimbus-n", "--web", web).await()
	v.start("supervisor-a").await()
	v.submit("shop", "shop")
	v.await("shop", "the tenth order is refused", func(s view.Status) bool { return s.Components[1].DeadLettered > 0 })

	// A WebSocket is a connection of its own, which must show the certificate too.
	openAs(t, v.certs("admin-ada"), "https://"+web, "#/shop/logs").see(".feed", "refusing")

	b := openAs(t, v.certs("reader-board"), "https://"+web, "#/shop")
	b.see(".visitor", "reader")
	for _, button := range []string{"deactivate", "rebalance", "kill"} {
		b.has("[name=" + button + "][title*=admin]:disabled")
	}
	for _, tab := range []string{"letters", "logs", "tap"} {
		b.openTab(tab)
		b.see(".tab", "for admins only")
	}
	b.openTab("errors")
	b.see(".tab", "shown to admins only")
	if text := b.text("body"); strings.Contains(text, "<script>") {
		t.Errorf("a reader sees a tuple:\n%s", text)
	}
	for _, method := range []string{
		"LetterActions/Select", "LetterActions/Show", "LetterActions/Purge", "LetterActions/Replay", "DeadLetters/Read",
		"Inspect/Logs", "Inspect/Tap", "Inspect/SetLogLevel", "Nimbus/Kill",
	} {
		code := eval[string](b, "import('./lib/socket.js').then(socket => socket.change(%q, {})).catch(error => error.code)", method)
		if code != "PermissionDenied" {
			t.Errorf("a reader's socket for %s gives %q", method, code)
		}
	}
	status := eval[string](b, "import('./lib/socket.js').then(socket => socket.change('Nimbus/Status', {name: 'shop'})).then(JSON.stringify)")
	mustSay(t, status, "shown to admins only")
	if strings.Contains(status, "window.ran") {
		t.Errorf("a reader's socket gives a tuple:\n%s", status)
	}
}
