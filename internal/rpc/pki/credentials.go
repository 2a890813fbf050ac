package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// Credentials are one holder's certificates and keys. They are safe for concurrent use.
//
// Credentials from a folder are reloaded for each new connection, so a renewal needs no restart. While the folder is
// unreadable or half copied, the last valid contents are used.
type Credentials struct {
	dir  string // empty for a worker's, which are never on disk
	last atomic.Pointer[keys]
}

// keys is one loaded version of the credentials.
type keys struct {
	id          Identity
	authorities trust
	identity    *tls.Certificate
	issuer      *tls.Certificate // set only for a supervisor
	revoked     []Identity       // set only for a nimbus
}

// Load reads a folder that `topo certs` made. It checks that the certificate is currently valid and, unless role is
// empty, has that role. If dir is empty it returns nil credentials, which mean no TLS.
func Load(dir string, role Role) (*Credentials, error) {
	if dir == "" {
		return nil, nil
	}
	k, err := readKeys(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: name one holder's folder, such as FOLDER/admin-NAME, of those that `topo certs` made", err)
	}
	if errors.Is(err, syscall.ENOTDIR) {
		err = fmt.Errorf("%s is a file: name the folder that contains it", dir)
	}
	if err == nil && role != "" && k.id.Role != role {
		err = fmt.Errorf("%s holds the certificate of %s, and a %s needs its own: "+
			"make one with `topo certs FOLDER %[3]s=NAME`", dir, k.id, role)
	}
	if err != nil {
		return nil, err
	}
	c := &Credentials{dir: dir}
	c.last.Store(k)
	return c, nil
}

func readKeys(dir string) (k *keys, err error) {
	k = &keys{}
	if k.authorities, err = readAs(filepath.Join(dir, AuthorityFile), parseTrust); err != nil {
		return nil, err
	}
	if k.identity, err = readAs(filepath.Join(dir, IdentityFile), parsePair); err != nil {
		return nil, err
	}
	if k.id, err = verify([]*x509.Certificate{k.identity.Leaf}, k.authorities.pool); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, IdentityFile), err)
	}
	if k.id.Role == Nimbus {
		k.revoked, err = readAs(filepath.Join(dir, RevokedFile), parseRevoked)
		return k, err
	}
	if k.id.Role != Supervisor {
		return k, nil
	}
	path := filepath.Join(dir, IssuerFile)
	if k.issuer, err = readAs(path, parsePair); err != nil {
		return nil, err
	}
	if _, err := k.issuer.Leaf.Verify(x509.VerifyOptions{Roots: k.authorities.pool}); err != nil {
		return nil, fmt.Errorf("%s does not go with the files beside it, so copy the whole folder again: %w", path, err)
	}
	return k, nil
}

// current reloads the folder. If that fails, it returns the last valid keys together with the error.
func (c *Credentials) current() (*keys, error) {
	last := c.last.Load()
	if c.dir == "" {
		return last, nil
	}
	k, err := readKeys(c.dir)
	if err != nil {
		return last, err
	}
	if k.id.Role != last.id.Role {
		return last, fmt.Errorf("%s now holds the certificate of %s: put back that of a %s", c.dir, k.id, last.id.Role)
	}
	c.last.Store(k)
	return k, nil
}

// Identity returns the holder's identity.
func (c *Credentials) Identity() Identity { return c.last.Load().id }

// Check returns when the holder's certificate expires, and an error if the folder cannot currently be loaded.
func (c *Credentials) Check() (expires time.Time, err error) {
	k, err := c.current()
	return k.identity.Leaf.NotAfter, err
}

// Readable returns the path of a key file that the calling thread can open, or "" if it can open none.
func (c *Credentials) Readable() string {
	for _, file := range []string{IdentityFile, IssuerFile, EtcdClientFile} {
		if f, err := os.Open(filepath.Join(c.dir, file)); err == nil {
			_ = f.Close()
			return f.Name()
		}
	}
	return ""
}

// IssueWorker uses a supervisor's credentials to create those of a worker, as PEM for ParseWorker.
//
// The certificate lasts as long as the supervisor's own, because a worker must keep running however long its supervisor
// is down. It is limited instead by naming a single deployment.
func (c *Credentials) IssueWorker(topology, deployment string) (authorities, identity []byte, err error) {
	k, _ := c.current()
	if k.issuer == nil {
		return nil, nil, fmt.Errorf("%s cannot sign for workers", k.id)
	}
	identity, err = sign(WorkerOf(topology, deployment).template(), k.issuer.Leaf.NotAfter, k.issuer)
	return k.authorities.pem, identity, err
}

// ParseWorker returns the credentials that IssueWorker made.
func ParseWorker(authorities, identity []byte) (*Credentials, error) {
	c := &Credentials{}
	if err := c.Replace(authorities, identity); err != nil {
		return nil, err
	}
	return c, nil
}

// Replace installs newer credentials in a worker. They apply to the connections that it makes and accepts from now on.
func (c *Credentials) Replace(authorities, identity []byte) error {
	trusted, trustErr := parseTrust(authorities)
	pair, pairErr := parsePair(identity)
	if err := errors.Join(trustErr, pairErr); err != nil {
		return fmt.Errorf("the worker's credentials are unreadable: %w", err)
	}
	id, err := identify(pair.Leaf)
	if err != nil {
		return err
	}
	c.last.Store(&keys{id: id, authorities: trusted, identity: pair})
	return nil
}
