package franzconfig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

const connectTimeout = 30 * time.Second // librdkafka's

var errHandshake = errors.New("the TLS handshake failed")

// RefusedByTLS reports whether err says that Go's TLS and the broker do not accept each other. OpenSSL is more lenient:
// it takes a host name from a certificate's common name, for example, and has more ciphers.
func RefusedByTLS(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" || errors.Is(err, errHandshake)
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func withTLS(dial dialer, config *tls.Config) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		plain, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		config := config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(address) // the address is valid, since it has been dialled
		conn := tls.Client(plain, config)
		if err = conn.HandshakeContext(ctx); err == nil {
			return conn, nil
		}
		plain.Close()
		_, broken := errors.AsType[*net.OpError](err)
		if broken || ctx.Err() != nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, err
		}
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
}

// pem returns the value of the property prefix.pem, or the contents of the file that prefix.location names.
func (p *properties) pem(prefix string) []byte {
	text, path := p.take("", prefix+".pem"), p.take("", prefix+".location")
	if path == "" {
		return []byte(text)
	}
	file, err := os.ReadFile(path)
	if text != "" {
		err = errors.New("both are set")
	}
	p.check(err, prefix+".location")
	return file
}

func (p *properties) tls() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities := p.pem("ssl.ca"); len(authorities) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			p.check(errors.New("no certificate"), "ssl.ca.location")
		}
	}
	config.Certificates = p.clientCertificates()
	if len(config.Certificates) > 0 { // like OpenSSL, send it whichever authorities the broker names
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &config.Certificates[0], nil
		}
	}

	anyHost := strings.EqualFold(p.take("https", "ssl.endpoint.identification.algorithm"), "none")
	switch verify := p.flag("true", "enable.ssl.certificate.verification"); {
	case !verify:
		config.InsecureSkipVerify = true
	case anyHost:
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(s tls.ConnectionState) error { return verifyChain(s.PeerCertificates, config.RootCAs) }
	}
	return config
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(options)
	return err
}

func (p *properties) clientCertificates() (all []tls.Certificate) {
	p.take("", "ssl.key.password") // it opens only an encrypted key, which X509KeyPair refuses
	if chain, key := p.pem("ssl.certificate"), p.pem("ssl.key"); len(chain)+len(key) > 0 {
		pair, err := tls.X509KeyPair(chain, key)
		p.check(err, "ssl.key.location")
		all = append(all, pair)
	}
	if path, password := p.take("", "ssl.keystore.location"), p.take("", "ssl.keystore.password"); path != "" {
		pair, err := readKeyStore(path, password)
		if len(all) > 0 {
			err = errors.New("there are two keys")
		}
		p.check(err, "ssl.keystore.location")
		all = append(all, pair)
	}
	return all
}

func readKeyStore(path, password string) (tls.Certificate, error) {
	store, err := os.ReadFile(path)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, leaf, issuers, err := pkcs12.DecodeChain(store, password)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair := tls.Certificate{PrivateKey: key, Leaf: leaf, Certificate: [][]byte{leaf.Raw}}
	for _, c := range issuers {
		pair.Certificate = append(pair.Certificate, c.Raw)
	}
	return pair, nil
}
