package testserver

import (
	"archive/zip"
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
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// ElasticsearchURL is the address of the shared Elasticsearch 9. It has no security, and ignores how full its disk is.
const ElasticsearchURL = "http://127.0.0.1:19200"

// StartElasticsearch starts a private Elasticsearch 9, set up like the shared one.
func StartElasticsearch(t testing.TB) *Server {
	t.Helper()
	return startPrivate(t, elasticsearchKind)
}

// SearchServers runs test as a subtest on the shared Elasticsearch and, if [Long], on a private Elasticsearch 7.10 and
// a private OpenSearch as well. Each call starts its own, so put many cases under one.
func SearchServers(t *testing.T, test func(t *testing.T, url string)) {
	t.Helper()
	t.Run("elasticsearch9", func(t *testing.T) { test(t, ElasticsearchURL) })
	if Long() {
		t.Run("elasticsearch7", func(t *testing.T) { test(t, "http://"+startPrivate(t, elasticsearch7.kind()).Addr()) })
		t.Run("opensearch2", func(t *testing.T) { test(t, "http://"+startPrivate(t, openSearch.kind()).Addr()) })
	}
}

// A searchServer is one release of Elasticsearch or OpenSearch, in the distribution that its makers publish for
// integration tests: the whole server, with few modules.
type searchServer struct {
	name, product, version string
	oldestJava, newestJava int
	// javaVariable and configVariable tell its start script where Java and the settings are.
	javaVariable, configVariable string
	settings                     []string
}

var (
	elasticsearch9 = searchServer{
		name: "elasticsearch", product: "elasticsearch", version: "9.5.3", oldestJava: 21, newestJava: 25,
		javaVariable: "ES_JAVA_HOME", configVariable: "ES_PATH_CONF",
		settings: []string{"xpack.security.enabled: false"},
	}
	elasticsearch7 = searchServer{
		name: "elasticsearch7", product: "elasticsearch", version: "7.10.2", oldestJava: 11, newestJava: 17,
		javaVariable: "JAVA_HOME", configVariable: "ES_PATH_CONF",
	}
	openSearch = searchServer{
		name: "opensearch", product: "opensearch", version: "2.19.1", oldestJava: 11, newestJava: 21,
		javaVariable: "OPENSEARCH_JAVA_HOME", configVariable: "OPENSEARCH_PATH_CONF",
	}

	elasticsearchKind = elasticsearch9.kind()
)

func (s searchServer) kind() *kind {
	return &kind{
		name:    s.name,
		ports:   []int{19200, 19300}, // HTTP, transport
		pidFile: "server.pid",
		fetch:   s.fetch,
		setUp:   s.setUp,
		command: s.command,
		probe:   probeHTTP(searchHealth),
	}
}

// searchHealth answers 200 once every primary shard can take writes.
const searchHealth = "/_cluster/health?wait_for_status=yellow&timeout=1s"

func (s searchServer) artifact() string {
	return fmt.Sprintf("org.%[1]s.distribution.integ-test-zip:%[1]s:%[2]s:zip", s.product, s.version)
}

func (s searchServer) fetch(ctx context.Context) (string, error) {
	return cached(ctx, s.name, s.artifact(), func(dir string) error { return s.unpack(ctx, dir) })
}

// unpack puts the distribution in the folder "home" of dir.
func (s searchServer) unpack(ctx context.Context, dir string) error {
	if err := maven(ctx, dir, "dependency:copy", "-Dartifact="+s.artifact(), "-DoutputDirectory=."); err != nil {
		return err
	}
	top := s.product + "-" + s.version
	archive, err := zip.OpenReader(filepath.Join(dir, top+".zip"))
	if err != nil {
		return err
	}
	defer archive.Close()
	home, err := fs.Sub(archive, top)
	if err != nil {
		return err
	}
	return errors.Join(os.CopyFS(filepath.Join(dir, "home"), home), os.Remove(filepath.Join(dir, top+".zip")))
}

const searchLogSettings = `appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{1}: %m%n
rootLogger.level = warn
rootLogger.appenderRef.out.ref = out
`

// setUp keeps all that the server writes in the instance's folder, since instances share the program's.
func (s searchServer) setUp(ctx context.Context, in *instance) error {
	javaHome, err := findJava(ctx, s.oldestJava, s.newestJava)
	if err != nil {
		return err
	}
	config, tmp := filepath.Join(in.dir, "config"), filepath.Join(in.dir, "tmp")
	settings := append([]string{
		"discovery.type: single-node",
		"network.host: 127.0.0.1",
		"http.port: " + strconv.Itoa(in.ports[0]),
		"transport.port: " + strconv.Itoa(in.ports[1]),
		"path.data: " + strconv.Quote(filepath.Join(in.dir, "data")),
		"path.logs: " + strconv.Quote(filepath.Join(in.dir, "logs")),
		"cluster.routing.allocation.disk.threshold_enabled: false",
		"cluster.max_shards_per_node: 10000", // tests leave their indices behind
	}, s.settings...)
	// With only the C1 compiler a server starts sooner, and leaves the CPU to the tests.
	options := []string{
		"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:-AlwaysPreTouch", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + tmp,
		"21-:--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
	}
	return errors.Join(
		os.Symlink(javaHome, filepath.Join(in.dir, "java")), os.Mkdir(config, 0o750), os.Mkdir(tmp, 0o750),
		writeFile(config, s.product+".yml", strings.Join(settings, "\n")+"\n"),
		writeFile(config, "jvm.options", strings.Join(options, "\n")+"\n"),
		writeFile(config, "log4j2.properties", searchLogSettings))
}

func (s searchServer) command(in *instance) []string {
	tmp := filepath.Join(in.dir, "tmp")
	argv := []string{
		"env", s.javaVariable + "=" + filepath.Join(in.dir, "java"), s.configVariable + "=" + filepath.Join(in.dir, "config"),
		"ES_TMPDIR=" + tmp, "OPENSEARCH_TMPDIR=" + tmp,
		filepath.Join(in.program, "home", "bin", s.product), "--pidfile", filepath.Join(in.dir, in.kind.pidFile),
	}
	if os.Geteuid() != 0 {
		return argv
	}
	// These servers refuse to run as root. So they run as nobody, with the one capability that lets them use their
	// files in root's cache. Without the secure bit, access(2) would ignore that capability.
	return append([]string{
		"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup",
		"--inh-caps=+dac_override", "--ambient-caps=+dac_override",
	}, argv...)
}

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
