// Package pki creates, reads and verifies the certificates of a cluster.
//
// A certificate names a role and a holder, in a URI such as topo://admin/ada. Peers are identified by that URI and
// not by address, so a host may change its address, and workers may listen anywhere.
//
// There are three authorities, so that each certificate is valid only for its own purpose:
//
//	cluster      admins, readers, nimbuses and supervisors
//	  issuer     one for each supervisor, which can sign for workers and for nothing else
//	etcd         etcd's servers, and nimbuses and supervisors as its clients
//	etcd peers   etcd's members, among themselves
//
// A supervisor signs its workers' certificates itself, so that it can start them while nimbus and etcd are down.
package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// Role is the part that a certificate's holder plays in the cluster.
type Role string

// The roles.
const (
	Admin      Role = "admin"
	Reader     Role = "reader"
	Nimbus     Role = "nimbus"
	Supervisor Role = "supervisor"
	Worker     Role = "worker"
	// Etcd is a member of etcd. It has no certificate from the cluster's authority, and so can call nothing.
	Etcd Role = "etcd"
)

const scheme = "topo"

// Identity is the role and the name in a certificate.
type Identity struct {
	Role Role
	Name string
}

// WorkerOf returns the identity that the workers of one deployment share. It grants nothing once that deployment has
// ended.
func WorkerOf(topology, deployment string) Identity {
	return Identity{Worker, topology + "/" + deployment}
}

// String formats the identity for messages, as in: admin "ada".
func (id Identity) String() string {
	if id.Name == "" {
		return string(id.Role)
	}
	return fmt.Sprintf("%s %q", id.Role, id.Name)
}

func (id Identity) uri() *url.URL {
	return &url.URL{Scheme: scheme, Host: string(id.Role), Path: "/" + id.Name}
}

var errNoRole = errors.New("the certificate names no role in a Topo cluster: make one with `topo certs`")

// identify returns the identity that a certificate claims, without verifying it.
func identify(cert *x509.Certificate) (Identity, error) {
	if len(cert.URIs) != 1 || cert.URIs[0].Scheme != scheme || cert.IsCA {
		return Identity{}, errNoRole
	}
	uri := cert.URIs[0]
	return Identity{Role(uri.Host), strings.TrimPrefix(uri.Path, "/")}, nil
}

// verify returns the identity in a chain, given leaf first, if the chain is currently valid and leads to one of the
// authorities.
func verify(chain []*x509.Certificate, authorities *x509.CertPool) (Identity, error) {
	if len(chain) == 0 {
		return Identity{}, errors.New("no certificate was given: make one with `topo certs`, and pass it with --certs")
	}
	id, err := identify(chain[0])
	if err != nil {
		return Identity{}, err
	}
	if err := checkDates(id.String(), chain[0]); err != nil {
		return Identity{}, err
	}
	opts := x509.VerifyOptions{Roots: authorities, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if len(chain) > 1 {
		opts.Intermediates = x509.NewCertPool()
		opts.Intermediates.AddCert(chain[1])
	}
	// The verified chain shows who signed. The presented chain does not, because OpenSSL appends the root to it. An
	// issuer's name constraints already refuse other roles than a worker, so the check of the length is defence in depth.
	verified, err := chain[0].Verify(opts)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	if id.Role != Worker && (invalid.Reason == x509.CANotAuthorizedForThisName || err == nil && len(verified[0]) > 2) {
		return Identity{}, fmt.Errorf("the certificate of %s was signed by a supervisor, "+
			"which may sign only for workers: make one with `topo certs`", id)
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return Identity{}, fmt.Errorf("the certificate of %s is from another authority (%q) than those in %s: "+
			"the folders at both ends must come from the same folder of `topo certs`",
			id, chain[len(chain)-1].Issuer.CommonName, AuthorityFile)
	}
	if err != nil {
		return Identity{}, fmt.Errorf("the certificate of %s is not valid: %w", id, err)
	}
	return id, nil
}

func checkDates(holder string, cert *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(cert.NotAfter):
		return fmt.Errorf("the certificate of %s expired at %s: renew it with `topo certs FOLDER --renew`, "+
			"and copy the new files over the old", holder, cert.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("the certificate of %s is not valid until %s: check the clocks",
			holder, cert.NotBefore.UTC().Format(time.RFC3339))
	}
	return nil
}
