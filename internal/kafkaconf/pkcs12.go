package kafkaconf

import (
	"encoding/pem"
	"errors"
	"fmt"

	"software.sslmate.com/src/go-pkcs12"
)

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
