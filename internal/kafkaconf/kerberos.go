package kafkaconf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	keytab       = "sasl.kerberos.keytab"
	principal    = "sasl.kerberos.principal"
	kinitCommand = "sasl.kerberos.kinit.cmd"
	reloginEvery = "sasl.kerberos.min.time.before.relogin"
)

var errNoKerberos = errors.New("kafka: Kerberos (sasl.mechanism GSSAPI, which is the default) is not in this " +
	"program's librdkafka: install librdkafka 2.14 or later with GSSAPI, and build with `-tags dynamic` " +
	"(`topo submit --tags dynamic`); for a password, set sasl.mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")

// usesKerberos reports whether a client with these properties authenticates by GSSAPI.
func usesKerberos(properties map[string]string) bool {
	return strings.HasPrefix(strings.ToUpper(properties["security.protocol"]), "SASL") &&
		cmp.Or(properties["sasl.mechanism"], properties["sasl.mechanisms"], "GSSAPI") == "GSSAPI"
}

// prepareKerberos sets in config how the client obtains its tickets, unless the user has set a kinit command. It checks
// the keytab and kinit first, because librdkafka runs kinit in the background, and continues with whatever the ticket
// cache holds if kinit fails.
func prepareKerberos(config rdkafka.ConfigMap, properties map[string]string) error {
	if tryProperty("builtin.features", "sasl_gssapi") != nil { // setting a feature fails if librdkafka lacks it
		return errNoKerberos
	}
	if properties[kinitCommand] != "" {
		return nil
	}
	if properties[keytab] == "" {
		config[reloginEvery] = 0 // someone else fills the ticket cache
		return nil
	}
	if properties[principal] == "" {
		return fmt.Errorf("kafka: %s is set without %s: name the keytab's principal", keytab, principal)
	}
	file, err := os.Open(strings.TrimPrefix(properties[keytab], "FILE:"))
	if err != nil {
		return fmt.Errorf("kafka: read the Kerberos keytab: %w", err)
	}
	_ = file.Close()
	if _, err := exec.LookPath("kinit"); err != nil {
		return fmt.Errorf("kafka: a keytab needs kinit: install krb5-user or krb5-workstation: %w", err)
	}
	// librdkafka's own command would hand the two values to the shell unquoted.
	config[kinitCommand] = "kinit -k -t " + shellWord(properties[keytab]) + " -- " + shellWord(properties[principal])
	return nil
}

// shellWord quotes s for the shell. It also splits "%{", which librdkafka would expand to a property's value.
func shellWord(s string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "%{", "%''{").Replace(s) + "'"
}
