//go:build services

package kafka_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	sink "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// The bolt is tested here too, so that one secured broker serves both.
func TestSecuredBroker(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "roundtrip")
	build := sync.OnceValue(func() error { return buildDynamic(t.Context(), program) })
	go func() { _ = build() }() // while the broker starts
	t.Cleanup(func() { _ = build() })
	broker := testserver.StartSecureKafka(t)

	trustPEM := "ssl.truststore.type=PEM\nssl.truststore.location=" + broker.File("ca.pem") + "\n"
	trustPKCS12 := fmt.Sprintf("ssl.truststore.location=%s\nssl.truststore.password=%s\n",
		broker.File("trust.p12"), testserver.StorePassword)
	keyPKCS12 := func(password string) string {
		return fmt.Sprintf("ssl.keystore.location=%s\nssl.keystore.password=%s\n", broker.File("client.p12"), password)
	}
	key, certificate, _ := strings.Cut(string(must(os.ReadFile(broker.File("client.pem")))), "-----BEGIN CERT")
	inline := func(key, pem string) string {
		return key + "=" + strings.ReplaceAll(strings.TrimSpace(pem), "\n", " \\\n  ") + "\n"
	}
	const tls, right, wrong = "security.protocol=SSL\n", testserver.KafkaPassword, "not-the-password"

	for name, c := range map[string]struct{ addr, file string }{
		"SCRAM-SHA-512 with a PKCS12 trust store": {broker.SASLOverTLS, login("SCRAM-SHA-512", right) + trustPKCS12},
		"SCRAM-SHA-256 as Notepad saves it": {broker.SASLOverTLS,
			"\ufeff" + strings.ReplaceAll(login("SCRAM-SHA-256", right)+trustPEM, "\n", " \r\n")},
		"PLAIN with a whole Java file": {broker.SASLOverTLS, login("PLAIN", right) + trustPEM + everydaySettings},
		"a PKCS12 key store":           {broker.MutualTLS, tls + trustPEM + keyPKCS12(testserver.StorePassword)},
		"a PEM key store": {broker.MutualTLS,
			tls + trustPEM + "ssl.keystore.type=PEM\nssl.keystore.location=" + broker.File("client.pem")},
		"PEM in the file": {broker.MutualTLS, tls + inline("ssl.keystore.key", key) +
			inline("ssl.keystore.certificate.chain", "-----BEGIN CERT"+certificate) +
			inline("ssl.truststore.certificates", string(must(os.ReadFile(broker.File("ca.pem")))))},
		"no check of the host's name": {broker.WrongName, tls + trustPEM + "ssl.endpoint.identification.algorithm=\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, broker.Addr(), 1)
			in, out := f.fromJava(c.addr, c.file)
			values := numbered("v", 100)
			writing := topology.New("write", topology.DataDir(f.dir))
			topology.AddBolt(writing, "kafka", topology.AddSpout(writing, "values", spout.Values(values...)).Shuffle(),
				sink.Bolt(out, func(v string) (sink.Record, error) { return sink.Record{Value: []byte(v)}, nil }))
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if err := topology.Run(ctx, writing); err != nil {
				t.Fatal(err)
			}
			r := f.once(in, setup{})
			r.wantExactly(values...)
			if strings.Contains(c.file, "ssl.cipher.suites") {
				r.awaitGauge("fetcher_librdkafka", 1)
			} else {
				r.awaitGauge("fetcher_franz_go", 1)
			}
			f.awaitOffsets(100)
		})
	}

	for name, c := range map[string]struct{ addr, file, want string }{
		"a wrong SCRAM password": {broker.SASLOverTLS, login("SCRAM-SHA-512", wrong) + trustPEM, "invalid credentials"},
		"a wrong PLAIN password": {broker.SASLOverTLS, login("PLAIN", wrong) + trustPEM, "Invalid username or password"},
		"an untrusted certificate": {broker.SASLOverTLS,
			login("PLAIN", right) + "ssl.truststore.location=" + broker.File("other-ca.pem"), "certificate is not trusted"},
		"another host's certificate": {broker.WrongName, tls + trustPEM, "the broker's host name"},
		"no client certificate":      {broker.MutualTLS, tls + trustPEM, "wants a client certificate"},
		"no TLS":                     {broker.SASLOverTLS, "", "security.protocol"},
		"no SASL":                    {broker.Kerberos, "", "security.protocol"},
		"TLS where there is none":    {broker.Addr(), tls + trustPEM, "security.protocol"},
		"a wrong key store password": {broker.MutualTLS, tls + trustPEM + keyPKCS12(wrong), "ssl.keystore.password"},
		"Kerberos in a static build": {broker.Kerberos, kerberos(broker, "kafka", testserver.KafkaUser), "-tags dynamic"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, broker.Addr(), 1)
			in, out := f.fromJava(c.addr, c.file)
			writing := make(chan error, 1)
			go func() { writing <- sink.Check(t.Context(), out) }()
			for _, err := range []error{kafka.Check(t.Context(), in), <-writing} {
				wantError(t, err, c.want)
				if text := err.Error(); strings.Contains(text, wrong) || strings.Contains(text, right) {
					t.Errorf("the error holds a password: %s", text)
				}
			}
		})
	}

	t.Run("a wrong password ends a run to the end", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t, broker.Addr(), 1)
		in, _ := f.fromJava(broker.SASLOverTLS, login("PLAIN", wrong)+trustPEM)
		in.StopAtEnd = true
		wantError(t, f.start(in, setup{}).wait(), "authentication", "Invalid username or password")
	})

	t.Run("a running spout shows a wrong password", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t, broker.Addr(), 1)
		in, _ := f.fromJava(broker.SASLOverTLS, login("SCRAM-SHA-256", wrong)+trustPEM+"debug=conf,security\n")
		r := f.start(in, setup{})
		r.awaitProblem("brokers", "authentication with Kafka at "+broker.SASLOverTLS+" failed")
		r.drain()
		if log := r.logged(); !strings.Contains(log, "sasl.username") || strings.Contains(log, wrong) {
			t.Error("want librdkafka's settings in the log, without the password")
		}
	})

	const user = testserver.KafkaUser
	for name, c := range map[string]struct{ addr, krb5, file, want string }{
		"Kerberos": {broker.Kerberos, broker.Krb5Conf,
			kerberos(broker, "kafka", user), ""},
		"Kerberos with an unknown user": {broker.Kerberos, broker.Krb5Conf,
			kerberos(broker, "kafka", "bob"), "no Kerberos ticket"},
		"one principal": {broker.OnePrincipal, broker.Krb5Conf,
			kerberos(broker, "shared", user), "KDC does not know"},
		"one principal by canonical names": {broker.OnePrincipal, broker.CanonicalKrb5Conf,
			kerberos(broker, "shared", user), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := build(); err != nil {
				t.Fatal(err)
			}
			f := newFixture(t, broker.Addr(), 1)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			var log strings.Builder
			cmd := exec.CommandContext(ctx, program, c.addr, f.topic, f.save(c.file), "by ticket")
			cmd.Dir, cmd.Stderr = f.dir, &log
			cmd.Env = append(os.Environ(), "KRB5_CONFIG="+c.krb5, "KRB5CCNAME="+filepath.Join(t.TempDir(), "tickets"))
			out, err := cmd.Output()
			if c.want != "" {
				wantError(t, fmt.Errorf("%w: %s", err, &log), "exit status 1", c.want)
			} else if err != nil || string(out) != "by ticket\n" {
				t.Fatalf("read %q: %v\n%s", out, err, &log)
			}
		})
	}
}

// everydaySettings are of the kind that has piled up in a file which both a consumer and a producer have used for years.
const everydaySettings = `
bootstrap.servers = 127.0.0.1:1
group.id = old
enable.auto.commit = true
auto.offset.reset = latest
key.deserializer = org.apache.kafka.common.serialization.StringDeserializer
partition.assignment.strategy = org.apache.kafka.clients.consumer.RangeAssignor,\
    org.apache.kafka.clients.consumer.CooperativeStickyAssignor
max.poll.interval.ms = 2147483647
fetch.max.bytes = 524288
fetch.max.wait.ms = 100
request.timeout.ms = 305000
receive.buffer.bytes = -1
reconnect.backoff.ms = 20000
metadata.max.age.ms = 300000
acks = all
retries = 0
batch.size = 0
linger.ms = 1
buffer.memory = 33554432
max.in.flight.requests.per.connection = 10
compression.codec = gzip
ssl.enabled.protocols = TLSv1.2,TLSv1.3
ssl.endpoint.identification.algorithm = HTTPS
ssl.cipher.suites = TLS_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
zookeeper.connect = 127.0.0.1:1
`

func login(mechanism, password string) string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return fmt.Sprintf(`security.protocol=SASL_SSL
sasl.mechanism=%s
sasl.jaas.config=org.apache.kafka.common.security.%s required \
    username=%q \
    password=%q;
`, mechanism, module, testserver.KafkaUser, password)
}

func kerberos(broker *testserver.SecureKafka, service, user string) string {
	return fmt.Sprintf(`security.protocol = SASL_PLAINTEXT
sasl.kerberos.service.name = %s
sasl.kerberos.kinit.cmd = /usr/bin/kinit
sasl.jaas.config = com.sun.security.auth.module.Krb5LoginModule required \
    useKeyTab=true storeKey=true keyTab=%q principal="%s@%s";
`, service, broker.Keytab, user, testserver.Realm)
}

func (f *fixture) save(text string) string {
	f.t.Helper()
	path := filepath.Join(f.dir, "client.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		f.t.Fatal(err)
	}
	return path
}

// fromJava returns the settings of a spout and a bolt for the fixture's topic, from the text of a properties file.
func (f *fixture) fromJava(brokers, text string) (in kafka.Config, out sink.Config) {
	f.t.Helper()
	in, out = f.config(), sink.Config{Brokers: brokers, Topic: f.topic}
	in.Brokers = brokers
	path := f.save(text)
	var err error
	if in.Properties, _, err = kafka.ReadProperties(path); err != nil {
		f.t.Fatal(err)
	}
	if out.Properties, _, err = sink.ReadProperties(path); err != nil {
		f.t.Fatal(err)
	}
	return in, out
}

func buildDynamic(ctx context.Context, program string) error {
	env, err := testserver.DynamicLibrdkafka(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-tags", "dynamic", "-buildvcs=false",
		"-o", program, "./testdata/roundtrip")
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build with -tags dynamic: %w\n%s", err, out)
	}
	return nil
}
