//go:build services

package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestSystemdUnits(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"nimbus", "supervisor"} {
		name := "topo-" + role + ".service"
		text := string(must(os.ReadFile(filepath.Join("../../deploy", name))))
		unit := write(t, filepath.Join(t.TempDir(), name), strings.ReplaceAll(text, "/usr/local/bin/topo", must(os.Executable())))

		// It only warns of a key or a value that it does not know.
		if out, err := exec.Command("systemd-analyze", "verify", unit).CombinedOutput(); err != nil ||
			strings.Contains(string(out), name) {
			t.Errorf("systemd-analyze verify %s: %v\n%s", name, err, out)
		}
		if role == "nimbus" {
			out, err := exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=20", unit).CombinedOutput()
			if err != nil {
				t.Errorf("%s is more exposed than 2.0 of 10: %v\n%s", name, err, out)
			}
		}
		help := user{t: t}.ok(role, "--help")
		for _, variable := range regexp.MustCompile(`TOPO_(\w+)=`).FindAllStringSubmatch(text, -1) {
			mustSay(t, help, "--"+strings.ToLower(strings.ReplaceAll(variable[1], "_", "-"))+" ")
		}
	}
}

func TestDaemonsTellSystemdThatTheyHaveStarted(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"nimbus", "supervisor"} {
		socket := must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "@" + testserver.UniqueName(t)}))
		defer socket.Close()
		cmd := user{t: t, env: []string{"NOTIFY_SOCKET=" + socket.LocalAddr().String()}}.command(t.Context(), role,
			"--dir", t.TempDir(), "--listen", "127.0.0.1:0",
			"--etcd", testserver.EtcdAddr, "--etcd-prefix", "/"+testserver.UniqueName(t))
		must(0, cmd.Start())
		must(0, socket.SetReadDeadline(time.Now().Add(patience)))
		message := make([]byte, 100)
		if n, err := socket.Read(message); err != nil || string(message[:n]) != "READY=1" {
			t.Errorf("%s sent %q: %v", role, message, err)
		}
		must(0, cmd.Process.Signal(syscall.SIGTERM))
		must(0, cmd.Wait())
	}
}
