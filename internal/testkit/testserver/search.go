package testserver

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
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
