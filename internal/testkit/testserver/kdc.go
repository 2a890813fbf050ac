package testserver

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Realm is the Kerberos realm of a [SecureKafka].
const Realm = "TOPO.TEST"

// startKDC starts a private MIT KDC. Its folder holds krb5.conf and, in all.keytab, the keys of the principals.
func startKDC(t testing.TB, principals ...string) *Server {
	t.Helper()
	return startPrivate(t, &kind{
		name:    "kdc",
		ports:   make([]int, 1),
		fetch:   findKDC,
		setUp:   func(ctx context.Context, in *instance) error { return setUpKDC(ctx, in, principals) },
		command: func(in *instance) []string { return kerberosTool(in, filepath.Join(in.program, "krb5kdc"), "-n") },
		probe: func(ctx context.Context, in *instance) error {
			return runIn(ctx, in.dir, kerberosTool(in, "kinit", "-c", "MEMORY:", "-k", "-t", "all.keytab", principals[0])...)
		},
	})
}

// findKDC returns the folder of MIT's server programs, which is seldom in the PATH of a user other than root.
func findKDC(context.Context) (string, error) {
	if _, err := exec.LookPath("kinit"); err == nil {
		for _, name := range []string{"kadmin.local", "/usr/sbin/kadmin.local"} {
			if path, err := exec.LookPath(name); err == nil {
				return filepath.Dir(path), nil
			}
		}
	}
	return "", errors.New("MIT Kerberos is missing: install krb5-kdc, krb5-admin-server and krb5-user")
}

// kerberosTool returns a command line that uses the instance's Kerberos settings instead of the machine's.
func kerberosTool(in *instance, argv ...string) []string {
	return append([]string{"env", "KRB5_CONFIG=" + filepath.Join(in.dir, "krb5.conf"),
		"KRB5_KDC_PROFILE=" + filepath.Join(in.dir, "kdc.conf")}, argv...)
}

const krb5Conf = `[libdefaults]
default_realm = ` + Realm + `
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = %[2]t
rdns = %[2]t
qualify_shortname = ""
udp_preference_limit = 1
[realms]
` + Realm + ` = {
kdc = %[1]s
}
`

const kdcConf = `[kdcdefaults]
kdc_listen = %[1]s
kdc_tcp_listen = %[1]s
[realms]
` + Realm + ` = {
database_name = %[2]s/principals
key_stash_file = %[2]s/stash
}
[logging]
default = STDERR
`

func setUpKDC(ctx context.Context, in *instance, principals []string) error {
	err := errors.Join(
		writeFile(in.dir, "krb5.conf", fmt.Sprintf(krb5Conf, in.addr(), false)),
		writeFile(in.dir, "krb5-canonical.conf", fmt.Sprintf(krb5Conf, in.addr(), true)),
		writeFile(in.dir, "kdc.conf", fmt.Sprintf(kdcConf, in.addr(), in.dir)))
	commands := []string{"kdb5_util create -s -P test-master-key"}
	for _, p := range principals {
		commands = append(commands, "kadmin.local addprinc -randkey "+p, "kadmin.local ktadd -k all.keytab "+p)
	}
	for _, command := range commands {
		if err == nil {
			argv := strings.Fields(command)
			argv[0] = filepath.Join(in.program, argv[0])
			err = runIn(ctx, in.dir, kerberosTool(in, argv...)...)
		}
	}
	return err
}
