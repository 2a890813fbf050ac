package testserver

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	_ "embed" // for the plugin's source
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// The superuser of a secured Elasticsearch.
const (
	ElasticsearchUser     = "admin"
	ElasticsearchPassword = "test-pass/word@1"
)

// StartSecureElasticsearch starts a private Elasticsearch 9 that requires TLS and credentials. It also returns the file
// of the certificate to trust. Each of settings is a line of elasticsearch.yml.
func StartSecureElasticsearch(t testing.TB, settings ...string) (s *Server, caFile string) {
	t.Helper()
	server := elasticsearch9
	server.settings = append([]string{
		"xpack.security.enabled: true",
		"xpack.security.http.ssl.enabled: true",
		"xpack.security.http.ssl.certificate: http.crt",
		"xpack.security.http.ssl.key: http.key",
	}, settings...)
	certificate, key, err := selfSigned()
	check(t, err)
	const rounds, salt = 1000, "a salt of sixteen bytes or more"
	hash, err := pbkdf2.Key(sha512.New, ElasticsearchPassword, []byte(salt), rounds, 32)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}

	k := server.kind()
	k.fetch = fetchSecureElasticsearch
	k.setUp = func(ctx context.Context, in *instance) error {
		config, encode := filepath.Join(in.dir, "config"), base64.StdEncoding.EncodeToString
		return errors.Join(server.setUp(ctx, in),
			writeFile(config, "http.crt", string(certificate)), writeFile(config, "http.key", string(key)),
			writeFile(config, "users_roles", "superuser:"+ElasticsearchUser+"\n"),
			writeFile(config, "users",
				fmt.Sprintf("%s:{PBKDF2}%d$%s$%s\n", ElasticsearchUser, rounds, encode([]byte(salt)), encode(hash))))
	}
	k.probe = func(ctx context.Context, in *instance) error {
		u := url.URL{Scheme: "https", User: url.UserPassword(ElasticsearchUser, ElasticsearchPassword), Host: in.addr()}
		return get(ctx, client, u.String()+searchHealth)
	}
	s = startPrivate(t, k)
	return s, filepath.Join(s.instance.dir, "config", "http.crt")
}

//go:embed testdata/StandIns.java
var standInsSource string

// fetchSecureElasticsearch returns a copy of the distribution with the plugin that its security index needs.
func fetchSecureElasticsearch(ctx context.Context) (string, error) {
	s := elasticsearch9
	return cached(ctx, "elasticsearch-secure", s.artifact()+standInsSource, func(dir string) error {
		javaHome, err := findJava(ctx, s.oldestJava, s.newestJava)
		if err != nil {
			return err
		}
		if err := s.unpack(ctx, dir); err != nil {
			return err
		}
		plugin := filepath.Join(dir, "home", "plugins", "stand-ins")
		descriptor := fmt.Sprintf("name=stand-ins\ndescription=stand-ins\nversion=1\nclassname=topo.StandIns\n"+
			"java.version=%d\nelasticsearch.version=%s\n", s.oldestJava, s.version)
		return errors.Join(
			os.MkdirAll(plugin, 0o750), writeFile(plugin, "plugin-descriptor.properties", descriptor),
			writeFile(dir, "StandIns.java", standInsSource),
			runIn(ctx, dir, filepath.Join(javaHome, "bin", "javac"), "--release", strconv.Itoa(s.oldestJava),
				"-proc:none", "-cp", jars("home"), "-d", "classes", "StandIns.java"),
			runIn(ctx, dir, filepath.Join(javaHome, "bin", "jar"), "cf", filepath.Join(plugin, "stand-ins.jar"),
				"-C", "classes", "."))
	})
}

// selfSigned returns, as PEM, a certificate for 127.0.0.1 that is its own authority, and its key.
func selfSigned() (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "topo test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, signErr := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), errors.Join(signErr, keyErr)
}
