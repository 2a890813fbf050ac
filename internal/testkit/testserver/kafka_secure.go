package testserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The one user of a [SecureKafka], and the password of its stores.
const (
	KafkaUser     = "alice"
	KafkaPassword = "tr0ub4dor-and-3"
	StorePassword = "st0re-sesame"
)

// SecureKafka is a private broker with a listener for each way to secure one, and its KDC.
// [Server.Addr] is a listener with no security, for setting a test up.
type SecureKafka struct {
	*Server

	SASLOverTLS string // PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512
	MutualTLS   string // requires a client certificate
	WrongName   string // TLS, with a certificate for another host
	Kerberos    string // GSSAPI without TLS, as kafka/127.0.0.1
	// OnePrincipal is like Kerberos, but its principal is shared/ and the canonical name of its address.
	OnePrincipal string

	Keytab            string // has KafkaUser's key
	Krb5Conf          string // takes a host's name as it is given
	CanonicalKrb5Conf string // looks up a host's canonical name
}

// File returns the path of one of these:
//
//	ca.pem, trust.p12   the authority of the broker's and the client's certificates
//	other-ca.pem        an authority that has signed neither
//	client.pem          a client's key, not encrypted, and then its certificate
//	client.p12          the same
func (s *SecureKafka) File(name string) string { return filepath.Join(s.instance.dir, name) }

// StartSecureKafka starts the broker and its KDC.
func StartSecureKafka(t testing.TB) *SecureKafka {
	t.Helper()
	names, err := net.LookupAddr("127.0.0.1")
	if err != nil {
		t.Fatalf("/etc/hosts has no name for 127.0.0.1: %v", err)
	}
	shared := "shared/" + strings.ToLower(strings.TrimSuffix(names[0], "."))
	kdc := startKDC(t, KafkaUser, "kafka/127.0.0.1", shared).instance.dir
	s := &SecureKafka{
		Keytab:   filepath.Join(kdc, "all.keytab"),
		Krb5Conf: filepath.Join(kdc, "krb5.conf"), CanonicalKrb5Conf: filepath.Join(kdc, "krb5-canonical.conf"),
	}

	k := *kafkaKind
	k.ports = make([]int, 7)
	k.setUp = func(ctx context.Context, in *instance) error {
		if err := writeStores(ctx, in.dir); err != nil {
			return err
		}
		user := fmt.Sprintf("=[name=%s,password=%s]", KafkaUser, KafkaPassword)
		return setUpKafka(ctx, in, s.settings(in, shared), "-S", "SCRAM-SHA-256"+user, "-S", "SCRAM-SHA-512"+user)
	}
	k.command = func(in *instance) []string {
		return kafkaTool(in, "-Djava.security.krb5.conf="+s.Krb5Conf, "kafka.Kafka", "server.properties")
	}
	s.Server = startPrivate(t, &k)
	return s
}

// settings assigns each listener its address, and returns the broker's settings for the listeners.
func (s *SecureKafka) settings(in *instance, sharedPrincipal string) []string {
	listeners := []string{"PLAINTEXT://" + in.addr()}
	for i, l := range []struct {
		name string
		addr *string
	}{
		{"PASSWORD", &s.SASLOverTLS}, {"MUTUAL", &s.MutualTLS}, {"WRONGNAME", &s.WrongName},
		{"KERBEROS", &s.Kerberos}, {"ONEPRINCIPAL", &s.OnePrincipal},
	} {
		*l.addr = loopback(in.ports[2+i])
		listeners = append(listeners, l.name+"://"+*l.addr)
	}
	const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	kerberos := func(listener, principal string) []string {
		service, _, _ := strings.Cut(principal, "/")
		return []string{
			"listener.name." + listener + ".sasl.kerberos.service.name=" + service,
			fmt.Sprintf("listener.name.%s.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required "+
				`useKeyTab=true storeKey=true isInitiator=false keyTab=%q principal="%s@%s";`,
				listener, s.Keytab, principal, Realm),
		}
	}
	return slices.Concat(kerberos("kerberos", "kafka/127.0.0.1"), kerberos("oneprincipal", sharedPrincipal), []string{
		"listeners=" + strings.Join(listeners, ",") + ",CONTROLLER://" + loopback(in.ports[1]),
		"advertised.listeners=" + strings.Join(listeners, ","),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PASSWORD:SASL_SSL,MUTUAL:SSL," +
			"WRONGNAME:SSL,KERBEROS:SASL_PLAINTEXT,ONEPRINCIPAL:SASL_PLAINTEXT",
		"num.network.threads=1",
		"ssl.keystore.type=PEM", "ssl.keystore.location=broker.pem",
		"ssl.truststore.type=PEM", "ssl.truststore.location=ca.pem",
		"listener.name.mutual.ssl.client.auth=required",
		"listener.name.wrongname.ssl.keystore.location=elsewhere.pem",
		"listener.name.password.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.password.scram-sha-256.sasl.jaas.config=" + scram,
		"listener.name.password.scram-sha-512.sasl.jaas.config=" + scram,
		fmt.Sprintf("listener.name.password.plain.sasl.jaas.config="+
			"org.apache.kafka.common.security.plain.PlainLoginModule required user_%s=%q;", KafkaUser, KafkaPassword),
	})
}

// writeStores creates the certificates and key stores with openssl and keytool, as users do.
func writeStores(ctx context.Context, dir string) error {
	if _, err := exec.LookPath("openssl"); err != nil {
		return errors.New("the secured broker's certificates need the program openssl: install it")
	}
	const script = `
new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$name" "$@"; }
leaf() {
	new "$1" -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext "subjectAltName=$2" -keyout key -out cert
	cat key cert >"$1.pem"
}
new ca -keyout ca.key -out ca.pem
new other-ca -keyout key -out other-ca.pem
leaf broker IP:127.0.0.1
leaf elsewhere DNS:elsewhere.invalid
leaf client DNS:client.invalid
openssl pkcs12 -export -in client.pem -out client.p12 -passout "pass:$1"
keytool -importcert -noprompt -file ca.pem -keystore trust.p12 -storetype PKCS12 -storepass "$1"
`
	return runIn(ctx, dir, "sh", "-ec", script, "sh", StorePassword)
}

const librdkafkaVersion = "2.14.1"

// DynamicLibrdkafka returns the variables with which `go build -tags dynamic` links conda-forge's librdkafka, which has
// Kerberos. It fetches that on first use.
func DynamicLibrdkafka(ctx context.Context) ([]string, error) {
	if _, err := exec.LookPath("pkg-config"); err != nil {
		return nil, errors.New("a build with -tags dynamic needs pkg-config: install it")
	}
	env, err := fetchConda(ctx, "librdkafka", librdkafkaVersion)
	lib := filepath.Join(env, "lib")
	return []string{"PKG_CONFIG_PATH=" + filepath.Join(lib, "pkgconfig"), "CGO_LDFLAGS=-Wl,-rpath," + lib}, err
}
