package pki

// Each tls.Config from this file is for one connection, and has the credentials as they were when it was created.

import (
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
)

// ServerTLS returns a configuration that accepts any peer with a valid cluster certificate. Authorization is up to the
// server.
//
// It presents the server's certificate even if that has expired, so that the client can report the cause.
func (c *Credentials) ServerTLS() *tls.Config {
	k, _ := c.current()
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{*k.identity},
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequestClientCert, // VerifyConnection requires a certificate, with a better message
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := verify(state.PeerCertificates, k.authorities.pool)
			return err
		},
	}
}

// ClientTLS returns a configuration that accepts only a server whose identity is want. An empty name matches any holder
// of the role.
//
// It fails if the client's own certificate has expired, because the server would hang up without giving a reason.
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
			if errors.Is(err, errNoRole) {
				err = fmt.Errorf("it is not a %s, since its certificate names no role in a Topo cluster: check the address", want.Role)
			}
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

// Peer returns the client's identity on a connection that was accepted under ServerTLS. Once the client's certificate
// has expired it returns the identity with an error, even if the connection was made earlier.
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

// EtcdTLS returns the configuration for an etcd client, from EtcdAuthorityFile and EtcdClientFile in dir. Those may
// come from any CA, because etcd's members are verified by host name in the usual way.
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
