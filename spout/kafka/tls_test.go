package kafka_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A namedListener has a broker call itself localhost.
type namedListener struct{ net.Listener }

func listenByName(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	return namedListener{l}, err
}

func (l namedListener) Addr() net.Addr {
	return &net.UnixAddr{Name: strings.Replace(l.Listener.Addr().String(), "127.0.0.1", "localhost", 1)}
}

// keytool makes certificates that name their host only in the common name, which OpenSSL accepts and Go does not.
func TestLibrdkafkaFetchesWhereGoRefusesTheCertificate(t *testing.T) {
	t.Parallel()
	for gauge, names := range map[string][]string{"fetcher_franz_go": {"localhost"}, "fetcher_librdkafka": nil} {
		t.Run(gauge, func(t *testing.T) {
			t.Parallel()
			key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
			template := &x509.Certificate{
				SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "localhost"}, DNSNames: names,
				NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
			}
			certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
			cluster := fakeCluster(t, kfake.SeedTopics(1, "t"), kfake.ListenFn(listenByName),
				kfake.TLS(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}))
			f := &fixture{t: t, dir: t.TempDir(), brokers: cluster.ListenAddrs()[0], topic: "t", group: "g"}
			f.send(f.producer(kgo.DialTLSConfig(&tls.Config{InsecureSkipVerify: true})), kgo.StringRecord("a"))

			cfg := f.config()
			cfg.Properties["security.protocol"] = "ssl"
			cfg.Properties["ssl.ca.pem"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
			cfg.StopAtEnd = true
			r := f.count(cfg, setup{})
			r.wantCounted("a")
			r.awaitGauge(gauge, 1)
		})
	}
}
