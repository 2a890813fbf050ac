package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/url"
	"time"
)

// skew is how far a new certificate is backdated, for hosts whose clocks are behind.
const skew = time.Hour

// NimbusName is in every nimbus's certificate, for clients that can check only a host name, such as Prometheus.
const NimbusName = "nimbus.topo.internal"

var bothEnds = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}

// leaf returns the template of a certificate that cannot sign others.
func leaf(commonName string, usage ...x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: usage,
		BasicConstraintsValid: true,
	}
}

// template returns the template of id's cluster certificate.
func (id Identity) template() *x509.Certificate {
	t := leaf("topo "+string(id.Role), bothEnds...)
	t.URIs = []*url.URL{id.uri()}
	if id.Role == Nimbus {
		t.DNSNames = []string{NimbusName}
	}
	return t
}

// sign creates a key and its certificate, which is valid until the given time but no longer than the signer's. It
// returns them as PEM, together with the signer's certificate unless that is a root. With a nil signer, the certificate
// is self-signed.
func sign(t *x509.Certificate, until time.Time, signer *tls.Certificate) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	t.NotBefore, t.NotAfter = time.Now().Add(-skew), until
	if signer == nil {
		signer = &tls.Certificate{Leaf: t, PrivateKey: key}
	}
	if signer.Leaf.NotAfter.Before(until) {
		t.NotAfter = signer.Leaf.NotAfter
	}
	cert, err := x509.CreateCertificate(rand.Reader, t, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("sign the certificate of %s: %w", t.Subject.CommonName, err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	out := encodeCertificate(cert)
	if !bytes.Equal(signer.Leaf.RawIssuer, signer.Leaf.RawSubject) {
		out = append(out, encodeCertificate(signer.Leaf.Raw)...)
	}
	return append(out, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), nil
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
