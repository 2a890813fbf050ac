package pki

// Each configuration here is for one connection, and has the credentials as they are when it is asked for.

import (
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
)

// ServerTLS lets in any peer that has a valid certificate of the cluster. What it may do is for the server to decide.
//
// It serves even with an expired certificate, since that is how the client learns what is wrong.
func (c *Credentials) ServerTLS() *tls.Config {
	k, _ := c.current()
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{*k.identity},
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequestClientCert, // VerifyConnection requires it, and can say why
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := verify(state.PeerCertificates, k.authorities.pool)
			return err
		},
	}
}

// ClientTLS accepts only a server that is want. A want with no name stands for any holder of its role.
//
// It fails if the client's own certificate has expired: a server that refused it could only hang up.
func (c *Credentials) ClientTLS(want Identity) (*tls.Config, error) {
	k, _ := c.current()
	if err := checkDates(k.id.String(), k.identity.Leaf); err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{*k.identity},
		InsecureSkipVerify: true, // VerifyConnection checks the chain, and an identity in place of a host name
		VerifyConnection: func(state tls.ConnectionState) error {
			got, err := verify(state.PeerCertificates, k.authorities.pool)
			if err == nil && (got.Role != want.Role || want.Name != "" && got.Name != want.Name) {
				err = fmt.Errorf("%s answers there, and not a %s: check the address", got, want)
			}
			if err != nil {
				return Distrust{err}
			}
			return nil
		},
	}, nil
}

// Distrust is the error of a handshake in which the client would not accept the server.
type Distrust struct{ error }

// Peer returns who is at the other end of a connection that was made under ServerTLS. It fails once their
// certificate has expired, however old the connection.
func Peer(state tls.ConnectionState) (Identity, error) {
	if len(state.PeerCertificates) == 0 {
		return Identity{}, errors.New("no certificate was given")
	}
	id, err := identify(state.PeerCertificates[0])
	if err != nil {
		return Identity{}, err
	}
	return id, checkDates(id.String(), state.PeerCertificates[0])
}

// EtcdTLS is for a client of etcd, from the two files for that in dir. They may be from any authority: etcd's
// members are known by their host names, as is usual.
func EtcdTLS(dir string) (*tls.Config, error) {
	authorities, err := readAs(filepath.Join(dir, EtcdAuthorityFile), parseTrust)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, EtcdClientFile)
	pair, err := readAs(path, parsePair)
	if err != nil {
		return nil, err
	}
	if err := checkDates("etcd's client in "+path, pair.Leaf); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: authorities.pool, Certificates: []tls.Certificate{*pair}}, nil
}
