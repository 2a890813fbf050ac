package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func issue(t *testing.T, a *Authority, role Role, name string, life time.Duration) string {
	t.Helper()
	if err := a.Issue(Identity{role, name}, time.Now().Add(life)); err != nil {
		t.Fatal(err)
	}
	return a.Folder(Identity{role, name})
}

func chainOf(pem []byte) []*x509.Certificate {
	return must(x509.ParseCertificates(slices.Concat(must(parsePair(pem)).Certificate...)))
}

func put(t *testing.T, dir, file string, data []byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, file), data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func get(dir, file string) []byte { return must(os.ReadFile(filepath.Join(dir, file))) }

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got the error %v, want one that says %q", err, phrase)
		}
	}
}

func TestSupervisorSignsOnlyForWorkers(t *testing.T) {
	a := must(OpenAuthority(t.TempDir()))
	creds := must(Load(issue(t, a, Supervisor, "web1", time.Hour), Supervisor))
	k, later := creds.last.Load(), time.Now().Add(48*time.Hour)

	_, pem, err := creds.IssueWorker("logs", "d1")
	if err != nil {
		t.Fatal(err)
	}
	worker := chainOf(pem)
	if id, err := verify(worker, k.authorities.pool); id != WorkerOf("logs", "d1") {
		t.Errorf("its worker is %v: %v", id, err)
	}
	if !worker[0].NotAfter.Equal(k.identity.Leaf.NotAfter) {
		t.Errorf("a worker's certificate ends at %v, and its supervisor's at %v", worker[0].NotAfter, k.identity.Leaf.NotAfter)
	}

	for _, role := range []Role{Admin, Reader, Nimbus, Supervisor} {
		template := Identity{role, "x"}.template
		for key, signer := range map[string]*tls.Certificate{
			"its issuer": k.issuer, "its identity": k.identity, "its worker": must(parsePair(pem)),
		} {
			chain := chainOf(must(sign(template(), later, signer)))
			for _, shown := range [][]*x509.Certificate{chain, chain[:1], append(chain, k.issuer.Leaf)} {
				if id, err := verify(shown, k.authorities.pool); err == nil {
					t.Errorf("%s made %v", key, id)
				}
			}
		}

		// Any other verifier refuses it too, by the issuer's constraints.
		opts := x509.VerifyOptions{Roots: k.authorities.pool, Intermediates: x509.NewCertPool()}
		opts.Intermediates.AddCert(k.issuer.Leaf)
		_, err := chainOf(must(sign(template(), later, k.issuer)))[0].Verify(opts)
		wantError(t, err, "not authorized to sign for this name")
	}
}

// OpenSSL, and so curl and Python, append the root to the client's chain if they have it for verifying the server.
func TestChainMayEndWithTheRoot(t *testing.T) {
	a := must(OpenAuthority(t.TempDir()))
	k := must(Load(issue(t, a, Supervisor, "web1", time.Hour), Supervisor)).last.Load()
	later := time.Now().Add(time.Hour)
	unconstrained := must(parsePair(must(sign(signing("no name constraints"), later, a.cluster))))
	present := func(id Identity, signer *tls.Certificate) (Identity, error) {
		return verify(append(chainOf(must(sign(id.template(), later, signer))), a.cluster.Leaf), k.authorities.pool)
	}
	if id, err := present(WorkerOf("logs", "d1"), k.issuer); id != WorkerOf("logs", "d1") {
		t.Errorf("a worker is %v: %v", id, err)
	}
	for _, role := range []Role{Admin, Reader, Nimbus, Supervisor} {
		want := Identity{role, "x"}
		if id, err := present(want, a.cluster); id != want {
			t.Errorf("%v is %v: %v", want, id, err)
		}
		for _, issuer := range []*tls.Certificate{k.issuer, unconstrained} {
			_, err := present(want, issuer)
			wantError(t, err, "signed by a supervisor")
		}
		_, err := present(want, must(OpenAuthority(t.TempDir())).cluster)
		wantError(t, err, "from another authority")
	}
}

func TestEachAuthorityAdmitsOnlyItsOwn(t *testing.T) {
	a := must(OpenAuthority(t.TempDir()))
	for _, role := range holderRoles {
		issue(t, a, role, "x", time.Hour)
	}
	admitted := map[string][]string{}
	for _, path := range must(filepath.Glob(filepath.Join(a.dir, "*-x", "*.pem"))) {
		if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
			t.Errorf("%s has the mode %v", path, mode)
		}
		pair, err := readAs(path, parsePair)
		if err != nil {
			continue // it has no key
		}
		for name, authority := range a.files() {
			if pair.Leaf.CheckSignatureFrom((*authority).Leaf) == nil {
				admitted[name] = append(admitted[name], must(filepath.Rel(a.dir, path)))
			}
		}
	}
	for name, want := range map[string]string{
		"cluster.pem": "admin-x/identity.pem nimbus-x/identity.pem reader-x/identity.pem " +
			"supervisor-x/identity.pem supervisor-x/issuer.pem",
		"etcd.pem":       "etcd-x/etcd.pem etcd-x/server.pem nimbus-x/etcd.pem supervisor-x/etcd.pem",
		"etcd-peers.pem": "etcd-x/peer.pem",
	} {
		if got := strings.Join(admitted[name], " "); got != want {
			t.Errorf("%s admits %s, want %s", name, got, want)
		}
	}
}

func TestLoadNamesTheCause(t *testing.T) {
	a, other := must(OpenAuthority(t.TempDir())), must(OpenAuthority(t.TempDir()))
	foreign := issue(t, other, Supervisor, "x", time.Hour)
	with := func(name, file string, data []byte) string {
		dir := issue(t, a, Supervisor, name, time.Hour)
		put(t, dir, file, data)
		return dir
	}
	for dir, phrases := range map[string][]string{
		issue(t, a, Supervisor, "old", -time.Minute): {`supervisor "old" expired at`, "--renew"},
		issue(t, a, Admin, "ada", time.Hour):         {`of admin "ada"`, "topo certs FOLDER supervisor=NAME"},
		a.dir:                                        {"no such file", "one holder's folder"},
		with("a", IdentityFile, get(foreign, IdentityFile)):       {"from another authority", "same folder"},
		with("b", IssuerFile, get(foreign, IssuerFile)):           {IssuerFile, "copy the whole folder"},
		with("c", IdentityFile, get(foreign, IdentityFile)[:700]): {"damaged", "copy it again"},
		with("d", IdentityFile, get(foreign, EtcdClientFile)):     {"names no role"},
		with("e", AuthorityFile, nil):                             {"holds no certificate"},
		with("f", AuthorityFile, make([]byte, maxFileBytes+1)):    {"over 1 MiB"},
	} {
		_, err := Load(dir, Supervisor)
		wantError(t, err, phrases...)
	}
}

func TestLoadTakesFilesAsEditorsSaveThem(t *testing.T) {
	dir := issue(t, must(OpenAuthority(t.TempDir())), Admin, "ada", time.Hour)
	for _, file := range []string{AuthorityFile, IdentityFile} {
		put(t, dir, file, append([]byte("\ufeff"), bytes.ReplaceAll(get(dir, file), []byte("\n"), []byte("\r\n"))...))
	}
	if _, err := Load(dir, Admin); err != nil {
		t.Error(err)
	}
}

func TestRenewalNeedsNoRestart(t *testing.T) {
	a := must(OpenAuthority(t.TempDir()))
	dir := issue(t, a, Nimbus, "n", time.Hour)
	creds := must(Load(dir, Nimbus))
	served := func() time.Duration {
		return time.Until(creds.ServerTLS().Certificates[0].Leaf.NotAfter).Round(time.Hour)
	}

	issue(t, must(OpenAuthority(a.dir)), Nimbus, "n", 100*time.Hour)
	if got := served(); got != 100*time.Hour {
		t.Errorf("after a renewal it serves a certificate for %v", got)
	}
	for phrase, content := range map[string][]byte{
		"damaged": []byte("half a cop"), "put back that of a nimbus": get(issue(t, a, Admin, "a", time.Hour), IdentityFile),
	} {
		put(t, dir, IdentityFile, content)
		_, err := creds.Check()
		wantError(t, err, phrase)
		if got := served(); got != 100*time.Hour {
			t.Errorf("with a bad folder it serves a certificate for %v", got)
		}
	}
}

func TestAuthorityIsNeverReplaced(t *testing.T) {
	a := must(OpenAuthority(t.TempDir()))
	issue(t, a, Admin, "ada", time.Hour)
	if err := os.RemoveAll(filepath.Join(a.dir, authorityDir)); err != nil {
		t.Fatal(err)
	}
	_, err := OpenAuthority(a.dir)
	wantError(t, err, "put that back")
}

func TestParseHolders(t *testing.T) {
	got, err := ParseHolders([]string{"supervisor=a, b", "etcd=db.example.com+fd00::1"})
	if want := []Identity{{Supervisor, "a"}, {Supervisor, "b"}, {Etcd, "db.example.com+fd00::1"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for word, phrase := range map[string]string{
		"ada": "ROLE=NAME", "worker=w": "from their supervisors", "admin=../x": "not allowed", "admin=": "not allowed",
		"etcd=db:2379": "without a scheme or a port", "etcd=a+../b": "not a valid etcd host",
	} {
		_, err := ParseHolders([]string{word})
		wantError(t, err, phrase)
	}
}

func TestTwoAuthoritiesWhileOneReplacesTheOther(t *testing.T) {
	old := issue(t, must(OpenAuthority(t.TempDir())), Supervisor, "s", time.Hour)
	next := issue(t, must(OpenAuthority(t.TempDir())), Supervisor, "s", time.Hour)
	put(t, next, AuthorityFile, slices.Concat(get(old, AuthorityFile), get(next, AuthorityFile)))
	authorities, identity, err := must(Load(next, Supervisor)).IssueWorker("t", "d")
	server := must(ParseWorker(authorities, must(identity, err))).ServerTLS()
	for _, dir := range []string{old, next} {
		_, peer, err := must(Load(dir, Supervisor)).IssueWorker("t", "d")
		if err := server.VerifyConnection(tls.ConnectionState{PeerCertificates: chainOf(must(peer, err))}); err != nil {
			t.Error(err)
		}
	}
}
