//go:build services

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"

	"github.com/topo/topo/internal/testkit/testserver"
)

// vault is a cluster set up as docs/cluster/setup.md says. Its etcd is configured by deploy/etcd.yaml.
// Its user is an admin.
type vault struct {
	user
	root    string
	members []*embed.Config
	running []*exec.Cmd
	daemons []*daemon
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// openDir returns a folder that other users can reach.
func openDir(t *testing.T) string {
	dir := t.TempDir()
	for _, d := range []string{dir, filepath.Dir(dir)} {
		if err := os.Chmod(d, 0o711); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func newVault(t *testing.T) *vault { return newVaultOf(t, 1) }

// newVaultOf returns one whose etcd has up to three members.
func newVaultOf(t *testing.T, members int) *vault {
	v := &vault{user: user{t: t, nimbus: testserver.FreeAddr(t)}, root: openDir(t)}
	v.ok("certs", v.certs(""), "admin=ada", "reader=board", "nimbus=n", "supervisor=a,b", "etcd=127.0.0.1")
	v.user = v.as("admin-ada")

	sample := string(must(os.ReadFile("../../deploy/etcd.yaml")))
	var here []string
	for _, host := range []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"} {
		here = append(here, host+":2379", testserver.FreeAddr(t), host+":2380", testserver.FreeAddr(t))
	}
	numbers := []string{"1", "2", "3"}
	for _, n := range numbers[members:] {
		sample = strings.Replace(sample, ",etcd"+n+"=https://10.0.0."+n+":2380", "", 1)
	}
	for _, n := range numbers[:members] {
		own := strings.NewReplacer("name: etcd1", "name: etcd"+n, "urls: https://10.0.0.1", "urls: https://10.0.0."+n,
			"/var/lib/etcd/topo", filepath.Join(v.root, "etcd"+n), "/etc/topo/etcd", v.certs("etcd-127.0.0.1"))
		text := strings.NewReplacer(here...).Replace(own.Replace(sample)) +
			fmt.Sprintf("log-outputs: [%q]\n", filepath.Join(v.root, "etcd.log"))
		v.members = append(v.members, must(embed.ConfigFromFile(write(t, filepath.Join(v.root, "etcd"+n+".yaml"), text))))
	}
	t.Cleanup(v.stopEtcd)
	v.startEtcd()
	v.as("etcd-127.0.0.1").ok("secure-etcd", "--etcd", v.etcd())
	return v
}

func (v *vault) certs(holder string) string { return filepath.Join(v.root, "certs", holder) }

// as returns the user who has a holder's folder, or none.
func (v *vault) as(holder string) user {
	u := user{t: v.t, nimbus: v.nimbus}
	if holder != "" {
		u.env = []string{"TOPO_CERTS=" + v.certs(holder)}
	}
	return u
}

func (v *vault) etcd() string {
	var hosts []string
	for _, m := range v.members {
		hosts = append(hosts, m.ListenClientUrls[0].Host)
	}
	return strings.Join(hosts, ",")
}

// asEtcd names the file of configuration that makes the test binary a member of etcd.
const asEtcd = "RUN_TEST_BINARY_AS_ETCD"

func init() {
	if file := os.Getenv(asEtcd); file != "" {
		<-must(embed.StartEtcd(must(embed.ConfigFromFile(file)))).Server.ReadyNotify()
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin) // it does not outlive the test
		os.Exit(0)
	}
}

func (v *vault) startEtcd() {
	var outputs []io.Reader
	for _, m := range v.members {
		cmd := exec.Command(must(os.Executable()))
		cmd.Env = []string{asEtcd + "=" + m.Dir + ".yaml"}
		must(cmd.StdinPipe())
		outputs = append(outputs, must(cmd.StdoutPipe()))
		must(0, cmd.Start())
		v.running = append(v.running, cmd)
	}
	for _, output := range outputs {
		must(0, output.(*os.File).SetReadDeadline(time.Now().Add(patience)))
		if _, err := output.Read(make([]byte, 10)); err != nil {
			v.t.Fatalf("etcd is not ready: %v\n%s", err, must(os.ReadFile(filepath.Join(v.root, "etcd.log"))))
		}
	}
}

func (v *vault) stopEtcd() {
	for _, cmd := range v.running {
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
	v.running = nil
}

// start launches a nimbus or a supervisor, with the folders that are named after it.
func (v *vault) start(holder string, flags ...string) *daemon {
	role, _, _ := strings.Cut(holder, "-")
	args := []string{role, "--dir", filepath.Join(v.root, holder), "--certs", v.certs(holder)}
	if v.members != nil {
		args = append(args, "--etcd", v.etcd())
	}
	if role == "nimbus" {
		args = append(args, "--listen", v.nimbus, patient)
	} else {
		args = append(args, "--drain")
	}
	d := launch(v.t, slices.Concat(args, flags)...)
	v.daemons = append(v.daemons, d)
	v.t.Cleanup(func() { // all at once, since a drain needs the workers of every host
		for _, d := range v.daemons {
			_ = d.cmd.Process.Signal(syscall.SIGTERM)
		}
		v.daemons = nil
	})
	return d
}

// awaitProbe waits until a probe gives the code, and returns its text.
func awaitProbe(t *testing.T, addr, path string, code int) (text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s gives %d", path, code), func() bool {
		resp, err := http.Get("http://" + addr + path)
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		text = string(must(io.ReadAll(resp.Body)))
		return resp.StatusCode == code
	})
	return text
}
