package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
)

// The files of a holder's folder. A certificate shares its file with its key, so one rename replaces both.
const (
	AuthorityFile     = "ca.pem"       // the cluster's CA; holds several during a CA rotation
	IdentityFile      = "identity.pem" // the holder's certificate within the cluster
	IssuerFile        = "issuer.pem"   // the intermediate CA with which a supervisor signs for its workers
	EtcdAuthorityFile = "etcd-ca.pem"
	EtcdClientFile    = "etcd.pem"
	EtcdServerFile    = "server.pem"
	PeerAuthorityFile = "peer-ca.pem"
	PeerFile          = "peer.pem"
)

const maxFileBytes = 1 << 20

// readFile reads a PEM file, and strips any byte-order mark that an editor added.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, which is too large for a certificate file", path)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// readAs reads a file and parses it.
func readAs[T any](path string, parse func([]byte) (T, error)) (T, error) {
	data, err := readFile(path)
	if err != nil {
		return *new(T), err
	}
	value, err := parse(data)
	if err != nil {
		err = fmt.Errorf("%s is damaged, so copy it again from the folder of `topo certs`: %w", path, err)
	}
	return value, err
}

// ReadPair reads a file that has a certificate, from any authority, and its key.
func ReadPair(path string) (*tls.Certificate, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parsePair(data)
}

func parsePair(data []byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(data, data)
	return &pair, err
}

// trust is a set of trusted CA certificates.
type trust struct {
	pool *x509.CertPool
	pem  []byte
}

func parseTrust(data []byte) (trust, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return trust{}, errors.New("it holds no certificate")
	}
	return trust{pool, data}, nil
}
