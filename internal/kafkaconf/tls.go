package kafkaconf

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

func (t *translation) tls() {
	const identification = "ssl.endpoint.identification.algorithm"
	if _, set := t.in[identification]; set { // in Java, an empty value turns the check off
		t.out[identification] = cmp.Or(t.take(identification), "none")
	}
	t.ignore("OpenSSL chooses the version, and takes the newest that the broker has", "ssl.protocol", "ssl.enabled.protocols")
	t.cipherSuites()
	t.trustStore()
	t.keyStore()
}

var openSSLNames = strings.NewReplacer("TLS_RSA_WITH_", "", "TLS_", "", "_WITH_", "-", "AES_", "AES", "_CBC", "",
	"POLY1305_SHA256", "POLY1305", "_", "-")

func (t *translation) cipherSuites() {
	const key = "ssl.cipher.suites"
	if !strings.Contains(t.in[key], "TLS_") { // OpenSSL's names already
		return
	}
	var names []string
	for _, suite := range SplitList(t.take(key)) {
		if strings.Contains(suite, "_WITH_") {
			names = append(names, openSSLNames.Replace(suite))
		}
	}
	t.warnf("%s binds only TLS 1.2: librdkafka offers all of OpenSSL's suites for TLS 1.3", key)
	if len(names) > 0 {
		t.out[key] = strings.Join(names, ":")
	}
}

// isJKS detects a store's format from its content. The declared type is often wrong, since Java also reads PKCS12 as
// JKS.
func isJKS(store []byte) bool {
	return bytes.HasPrefix(store, []byte("\xfe\xed\xfe\xed")) || bytes.HasPrefix(store, []byte("\xce\xce\xce\xce"))
}

func isPEM(store []byte) bool { return bytes.Contains(store, []byte("-----BEGIN ")) }

// trustStore fails if it cannot use the store. Continuing would trust the system's authorities, which the file
// excludes.
func (t *translation) trustStore() {
	const key = "ssl.truststore.location"
	t.take("ssl.truststore.type")
	password := t.take("ssl.truststore.password")
	if t.in["ssl.ca.location"]+t.in["ssl.ca.pem"] != "" {
		t.ignore("ssl.ca.location or ssl.ca.pem is set too", key, "ssl.truststore.certificates")
	}
	t.inlinePEM("ssl.truststore.certificates", "ssl.ca.pem")
	path := t.take(key)
	if path == "" {
		return
	}
	convert := "run `keytool -list -rfc -keystore " + shellWord(path) + " > ca.pem`, and add ssl.ca.location=ca.pem"
	switch store, err := readBounded(path); {
	case err != nil:
		t.failf("%s: %w", key, err)
	case isJKS(store):
		t.failf("%s is a JKS file, which only Java reads: %s", key, convert)
	case isPEM(store):
		t.out["ssl.ca.location"] = path
	default:
		if t.out["ssl.ca.pem"], err = certificatesOfPKCS12(store, password); err != nil {
			t.failf("%s: %w; or %s", key, err, convert)
		}
	}
}

func (t *translation) keyStore() {
	const key = "ssl.keystore.location"
	t.take("ssl.keystore.type")
	t.inlinePEM("ssl.keystore.key", "ssl.key.pem")
	t.inlinePEM("ssl.keystore.certificate.chain", "ssl.certificate.pem")
	path, password := t.take(key), t.take("ssl.keystore.password")
	if path == "" {
		return
	}
	switch store, err := readBounded(path); {
	case err != nil:
		t.failf("%s: %w", key, err)
	case isJKS(store):
		t.warnf("%s is ignored, so no client certificate is sent: it is a JKS file, which only Java reads: run "+
			"`keytool -importkeystore -srckeystore %s -destkeystore client.p12 -deststoretype PKCS12`, and name client.p12",
			key, shellWord(path))
	case isPEM(store):
		t.out["ssl.key.location"], t.out["ssl.certificate.location"] = path, path
	default:
		t.out[key], t.out["ssl.keystore.password"] = path, password
	}
}

var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END [A-Z0-9 ]+-----`)

// inlinePEM restores the line breaks of a PEM value. A value that is continued over several lines loses them, and only
// Java accepts the result.
func (t *translation) inlinePEM(key, to string) {
	value := t.take(key)
	if value == "" {
		return
	}
	var text []byte
	for _, block := range pemBlock.FindAllStringSubmatch(value, -1) {
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[2]), ""))
		if err != nil {
			text = nil
			break
		}
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: block[1], Bytes: der})...)
	}
	if text == nil {
		t.failf(`%s is not PEM from BEGIN to END: if it has several lines, end all but the last with \`, key)
	}
	t.out[to] = string(text)
}

// certificatesOfPKCS12 returns a trust store's certificates as PEM. librdkafka reads a key from a PKCS12 file, but no
// authorities.
func certificatesOfPKCS12(store []byte, password string) (string, error) {
	certificates, err := pkcs12.DecodeTrustStore(store, password)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return "", errors.New("it does not open: correct ssl.truststore.password")
	case err != nil:
		return "", fmt.Errorf("it is not a PEM, PKCS12 or JKS file of trusted certificates alone (%w): check the path", err)
	case len(certificates) == 0:
		return "", errors.New("it holds no certificate")
	}
	var text []byte
	for _, c := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return string(text), nil
}
