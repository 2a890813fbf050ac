package pki

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// authorityDir holds the authorities' keys, beside the holders' folders.
	authorityDir  = "ca"
	authorityLife = 20 * 365 * 24 * time.Hour
)

// The etcd user names. etcd identifies a client by the common name of its certificate.
const (
	EtcdRoot       = "root"
	EtcdNimbus     = "topo-nimbus"
	EtcdSupervisor = "topo-supervisor"
)

// Authority is the folder that `topo certs` manages: the three certificate authorities, and a folder for each holder.
type Authority struct {
	dir                  string
	cluster, etcd, peers *tls.Certificate
	revoked              []Identity
}

// OpenAuthority reads the authorities in dir. It creates them if dir is absent or empty.
func OpenAuthority(dir string) (*Authority, error) {
	entries, err := os.ReadDir(dir)
	if len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		err = makeAuthorities(dir)
	}
	if err != nil {
		return nil, err
	}
	holds := func(file string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == file })
	}
	if !holds(authorityDir) && (holds(IdentityFile) || holds(PeerFile)) {
		return nil, fmt.Errorf("%s is one holder's folder: name the folder that `topo certs` made it in", dir)
	}
	a := &Authority{dir: dir}
	for file, pair := range a.files() {
		*pair, err = readAs(filepath.Join(dir, authorityDir, file), parsePair)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is not empty, and has no %s: put that back, or name a new folder to start "+
				"a new authority", dir, filepath.Join(authorityDir, file))
		}
		if err != nil {
			return nil, err
		}
	}
	a.revoked, err = readAs(filepath.Join(dir, authorityDir, RevokedFile), parseRevoked)
	return a, err
}

func (a *Authority) files() map[string]**tls.Certificate {
	return map[string]**tls.Certificate{"cluster.pem": &a.cluster, "etcd.pem": &a.etcd, "etcd-peers.pem": &a.peers}
}

func makeAuthorities(dir string) error {
	mark := strings.ToLower(rand.Text()[:8]) // distinguishes one cluster's authorities from another's in messages
	files := map[string][]byte{RevokedFile: nil}
	for file := range new(Authority).files() {
		t := signing("topo " + strings.TrimSuffix(file, ".pem") + " " + mark)
		t.MaxPathLen = 1
		var err error
		if files[file], err = sign(t, time.Now().Add(authorityLife), nil); err != nil {
			return err
		}
	}
	return writeFolder(filepath.Join(dir, authorityDir), files)
}

// signing returns the template of a CA certificate.
func signing(commonName string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
}

// Folder returns the path of a holder's folder.
func (a *Authority) Folder(holder Identity) string {
	return filepath.Join(a.dir, string(holder.Role)+"-"+holder.Name)
}

// Issue writes a holder's folder, with new keys and certificates that are valid until the given time. The holder's
// earlier certificates stay valid until they expire.
func (a *Authority) Issue(holder Identity, until time.Time) error {
	if err := checkHolder(holder); err != nil {
		return err
	}
	if slices.Contains(a.revoked, holder) {
		return fmt.Errorf("%s has been revoked, and a name is revoked permanently: choose another", holder)
	}
	var errs error
	files := map[string][]byte{}
	trusts := func(file string, authority *tls.Certificate) { files[file] = encodeCertificate(authority.Leaf.Raw) }
	holds := func(file string, t *x509.Certificate, authority *tls.Certificate) {
		data, err := sign(t, until, authority)
		files[file], errs = data, errors.Join(errs, err)
	}
	usesEtcd := func(user string) {
		trusts(EtcdAuthorityFile, a.etcd)
		holds(EtcdClientFile, leaf(user, x509.ExtKeyUsageClientAuth), a.etcd)
	}

	if holder.Role != Etcd {
		trusts(AuthorityFile, a.cluster)
		holds(IdentityFile, holder.template(), a.cluster)
	}
	switch holder.Role {
	case Nimbus:
		usesEtcd(EtcdNimbus)
		files[RevokedFile] = encodeRevoked(a.revoked)
	case Supervisor:
		usesEtcd(EtcdSupervisor)
		issuer := signing("topo workers of " + holder.Name)
		issuer.MaxPathLenZero = true
		issuer.PermittedURIDomains, issuer.PermittedDNSDomainsCritical = []string{string(Worker)}, true
		issuer.ExcludedDNSDomains = []string{NimbusName}
		holds(IssuerFile, issuer, a.cluster)
	case Etcd:
		hosts := strings.Split(holder.Name, "+")
		usesEtcd(EtcdRoot)
		holds(EtcdServerFile, member(slices.Concat(hosts, []string{"localhost", "127.0.0.1"})), a.etcd)
		trusts(PeerAuthorityFile, a.peers)
		holds(PeerFile, member(hosts), a.peers)
	}
	if errs != nil {
		return errs
	}
	return writeFolder(a.Folder(holder), files)
}

// member returns the certificate template for an etcd member that is reached by any of the hosts.
func member(hosts []string) *x509.Certificate {
	t := leaf("topo-etcd", bothEnds...)
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			t.IPAddresses = append(t.IPAddresses, ip)
		} else {
			t.DNSNames = append(t.DNSNames, host)
		}
	}
	return t
}

func writeFolder(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for file, data := range files {
		if err := renameio.WriteFile(filepath.Join(dir, file), data, 0o600, renameio.WithTempDir(dir)); err != nil {
			return err
		}
	}
	return nil
}
