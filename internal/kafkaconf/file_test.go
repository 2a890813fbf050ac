package kafkaconf

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// secret is in every file below that has a password, and must be in no message.
const secret = "Hunter2"

type props = map[string]string

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const scram = `# 生产
security.protocol = SASL_SSL
sasl.mechanism: SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="zoë" \
    password="Hunter2 ${HOME};\\"=\\\\\ud83d\ude00";
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(scram)
	want := props{
		"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512",
		"sasl.username": "zoë", "sasl.password": `Hunter2 ${HOME};"=\😀`,
	}
	for name, text := range map[string]string{
		"clean":             scram,
		"CRLF":              strings.ReplaceAll(scram, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(scram, "\n", "\r"),
		"byte-order mark":   "\ufeff" + strings.TrimPrefix(scram, "# 生产\n"),
		"UTF-16":            utf16,
		"Latin-1":           strings.NewReplacer("ë", "\xeb", "生产", "\xc9\xfa\xb2\xfa").Replace(scram),
		"escaped":           strings.NewReplacer("ë", `\u00EB`, `e="`, `e\="`).Replace(scram),
		"trailing blanks":   strings.ReplaceAll(scram, "\n", " \t\n"),
		"no last line end":  strings.TrimSpace(scram),
		"a last backslash":  strings.TrimSpace(scram) + ` \`,
		"no semicolon":      strings.TrimSuffix(scram, ";\n"),
		"a key given twice": "sasl.mechanism=PLAIN\n" + scram,
	} {
		got, warnings, err := ReadFile(save(t, text), Consumer)
		if diff := cmp.Diff(want, got); diff != "" || warnings != nil || err != nil {
			t.Errorf("%s: %v, %q\n%s", name, err, warnings, diff)
		}
	}
}

func TestTranslation(t *testing.T) {
	jks := save(t, "\xfe\xed\xfe\xed\x00\x00\x00\x02")
	for name, c := range map[string]struct {
		role     Role
		text     string
		want     props
		warnings []string // a part of each, in order
	}{
		"shared keys": {Consumer, "client.id=a\nisolation.level=read_committed\nsocket.keepalive.enable=true\nclient.rack=",
			props{"client.id": "a", "isolation.level": "read_committed", "socket.keepalive.enable": "true"}, nil},
		"automatic commits": {Consumer, "enable.auto.commit=true", props{}, []string{"enable.auto.commit is ignored"}},
		"unknown keys": {Consumer, "zookeeper.connect=a\ntopic=b", props{},
			[]string{"zookeeper.connect is ignored", "topic is ignored"}},
		"a stray line": {Consumer, "client.id=a\nHunter2\nHunter2==", props{"client.id": "a"},
			[]string{"the line after client.id is ignored"}},
		"a consumer's names and ranges": {Consumer,
			"fetch.max.wait.ms=010\nreceive.buffer.bytes=-1\nmax.poll.interval.ms=2147483647\nfetch.max.bytes=4096",
			props{
				"fetch.wait.max.ms": "10", "socket.receive.buffer.bytes": "0", "max.poll.interval.ms": "86400000",
				"fetch.max.bytes": "4096", "message.max.bytes": "4096",
			}, []string{"max.poll.interval.ms is taken as 86400000"}},
		"assignors": {Consumer, "partition.assignment.strategy=a.StickyAssignor, a.RangeAssignor,a.CooperativeStickyAssignor",
			props{"partition.assignment.strategy": "range"}, []string{`"a.StickyAssignor" is left out`, "cooperative"}},
		"a producer": {Producer,
			"request.required.acks=1\nbuffer.memory=33554432\nmax.request.size=2000000\nlinger.ms=5\nqueue.buffering.max.ms=9\n" +
				"compression.type=zstd\ncompression.zstd.level=7\ntransactional.id=x\npartitioner.class=my.Own",
			props{
				"acks": "1", "queue.buffering.max.kbytes": "32768", "message.max.bytes": "2000000", "linger.ms": "5",
				"compression.type": "zstd", "compression.level": "7",
			}, []string{"queue.buffering.max.ms", "transactional.id", "my.Own"}},
		"Kerberos": {Consumer, `security.protocol=SASL_PLAINTEXT
kerberos.domain.name=hadoop.hadoop.com
sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true /* x */ \
  keyTab="/etc/a b.keytab" principal='me@A.B' serviceName=kafka;`,
			props{
				"security.protocol": "SASL_PLAINTEXT", keytab: "/etc/a b.keytab", principal: "me@A.B",
				"sasl.kerberos.service.name": "kafka",
			}, []string{"kerberos.domain.name"}},
		"the JVM's JAAS file": {Consumer, "security.protocol=SASL_PLAINTEXT", props{"security.protocol": "SASL_PLAINTEXT"},
			[]string{"sasl.jaas.config is not set"}},
		"a JKS key store": {Consumer, "security.protocol=ssl\nssl.keystore.password=Hunter2\nssl.keystore.location=" + jks,
			props{"security.protocol": "SSL"}, []string{"keytool -importkeystore"}},
		"a JKS trust store, converted": {Consumer, "security.protocol=SSL\nssl.ca.location=ca.pem\nssl.truststore.location=" + jks,
			props{"security.protocol": "SSL", "ssl.ca.location": "ca.pem"}, []string{"ssl.truststore.location is ignored"}},
		"a store that is not used": {Consumer, "security.protocol=PLAINTEXT\nssl.truststore.location=absent",
			props{"security.protocol": "PLAINTEXT"}, []string{"has no TLS"}},
		"cipher suites": {Consumer, "ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256,TLS_RSA_WITH_AES_256_GCM_SHA384",
			props{"ssl.cipher.suites": "ECDHE-RSA-AES128-SHA256:AES256-GCM-SHA384"},
			[]string{"security.protocol is not set", "only TLS 1.2"}},
	} {
		got, warnings, err := ReadFile(save(t, c.text), c.role)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil || len(warnings) != len(c.warnings) {
			t.Errorf("%s: %v, %q\n%s", name, err, warnings, diff)
			continue
		}
		for i, w := range warnings {
			if !strings.Contains(w, c.warnings[i]) || strings.Contains(w, secret) {
				t.Errorf("%s: got the warning %q, want one with %q", name, w, c.warnings[i])
			}
		}
	}
}

func TestRefusedFiles(t *testing.T) {
	const plain = "sasl.jaas.config=a.PlainLoginModule required "
	for _, c := range [][2]string{
		{"=Hunter2", "line 1 has no key"},
		{"a.b=c\nsasl.password=Hunter2\\users", "four hexadecimal digits"},
		{"\x00Hunter2", "not a text file"},
		{strings.Repeat("#", maxFileSize+1), "larger than 4 MiB"},
		{"security.protocol=TLS", "none of PLAINTEXT"},
		{"session.timeout.ms=10s", "not a whole number"},
		{"client.id=a\\\nssl.key.password=Hunter2", "client.id runs on"},
		{plain + "\nusername=a\npassword=Hunter2;", "lacks username or password"},
		{plain + `username=a password="Hun"Hunter2";`, "not one entry"},
		{plain + "username=a password=Hunter2; b.Other required;", "not one entry"},
		{"sasl.jaas.config=Hunter2 required;", "login module is none of"},
		{"sasl.jaas.config=Krb5LoginModule required useKeyTab=true;", "lacks keyTab or principal"},
		{"ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nHunter2", "is not PEM"},
		{"ssl.truststore.location=" + filepath.Join(t.TempDir(), "absent"), "no such file"},
		{"ssl.truststore.location=" + save(t, "\xfe\xed\xfe\xed"), "keytool -list -rfc"},
		{"ssl.truststore.location=" + save(t, ""), "not a PEM, PKCS12 or JKS file"},
		{"ssl.truststore.location=testdata/trust.p12\nssl.truststore.password=Hunter2", "correct ssl.truststore.password"},
	} {
		_, _, err := ReadFile(save(t, c[0]), Consumer)
		if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.80q: got the error %v, want one with %q", c[0], err, c[1])
		}
	}
}

// keytool made the stores from ca.pem; the legacy one with -J-Dkeystore.pkcs12.legacy.
func TestPKCS12TrustStore(t *testing.T) {
	want, err := os.ReadFile("testdata/ca.pem")
	if err != nil {
		t.Fatal(err)
	}
	for _, store := range []string{"testdata/trust.p12", "testdata/legacy.p12"} {
		got, _, err := ReadFile(save(t, "ssl.truststore.location="+store+"\nssl.truststore.password=changeit"), Producer)
		if err != nil || got["ssl.ca.pem"] != string(want) {
			t.Errorf("%s: got %q, %v", store, got, err)
		}
	}
}

func TestShellWordStaysText(t *testing.T) {
	const text = `a b'c"$(echo d);%{sasl.password}\`
	word := shellWord(text)
	out, err := exec.Command("sh", "-c", "printf %s "+word).Output()
	if err != nil || string(out) != text || strings.Contains(word, "%{") {
		t.Errorf("%s is %q to the shell: %v", word, out, err)
	}
}

func TestRefusalOutranksAFailureToConnect(t *testing.T) {
	client, m, err := Open(rdkafka.ConfigMap{"sasl.password": secret}, slog.New(slog.DiscardHandler), Trace{}, rdkafka.NewProducer)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	defer client.Close()
	m.Note(rdkafka.NewError(rdkafka.ErrAuthentication, "bad "+secret, false))
	m.Note(rdkafka.NewError(rdkafka.ErrTransport, "connection refused", false))
	if got := m.Cause().Error(); !m.Refused() || !strings.HasSuffix(got, "bad [redacted]") {
		t.Errorf("the cause is %q", got)
	}
	m.Clear()
	if m.Refused() || m.Cause() != nil {
		t.Error("the cause outlives Clear")
	}
}
