//go:build services

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	account "os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/topo/topo/cmd/topo/internal/devcluster"
	"github.com/topo/topo/internal/cluster/localetcd"
	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/testkit/testserver"
)

// asPlainClient makes the test binary a client that is not Topo's. It calls each of its arguments, a gRPC target or a
// URL, and prints the answers as JSON.
const asPlainClient = "RUN_TEST_BINARY_AS_PLAIN_CLIENT"

func init() {
	if os.Getenv(asPlainClient) == "" {
		return
	}
	answers := map[string]string{}
	for _, target := range os.Args[1:] {
		answers[target] = callPlainly(target)
	}
	must(0, json.NewEncoder(os.Stdout).Encode(answers))
	os.Exit(0)
}

func callPlainly(target string) string {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if !strings.HasPrefix(target, "http:") { // a caller who is let in is told that there is no such method
		conn := must(grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials())))
		defer conn.Close()
		s := status.Convert(conn.Invoke(ctx, "/test.Any/Call", &emptypb.Empty{}, &emptypb.Empty{}))
		return s.Code().String() + " " + s.Message()
	}
	req := must(http.NewRequestWithContext(ctx, http.MethodGet, target, nil))
	if strings.Contains(target, "/api/") {
		req.Method, req.Header["Content-Type"] = http.MethodPost, []string{"application/json"}
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	return resp.Status + " " + strings.ReplaceAll(string(must(io.ReadAll(resp.Body))), `\"`, `"`)
}

// sharedBinaries returns a folder in which every user can run this binary, as topo, and the probe.
var sharedBinaries = sync.OnceValue(func() string {
	must(buildProbe())
	must(0, os.WriteFile(filepath.Join(buildDir, "topo"), must(os.ReadFile(must(os.Executable()))), 0o700))
	for _, file := range []string{"", "topo", "probe"} {
		must(0, os.Chmod(filepath.Join(buildDir, file), 0o755))
	}
	return buildDir
})

// asAccount returns u as another user of the machine. All of these share one group, as the users of a Mac do.
func (u user) asAccount(name string) user {
	uid := must(strconv.Atoi(must(account.Lookup(name)).Uid))
	u.dir, u.binary = "/", filepath.Join(sharedBinaries(), "topo")
	u.account = &syscall.Credential{Uid: uint32(uid), Gid: sharedGroup}
	u.env = []string{"TMPDIR=/tmp"}
	return u
}

const sharedGroup = 47113

// callPlainly returns the answer that the user gets from each target.
func (u user) callPlainly(targets ...string) (answers map[string]string) {
	u.env = []string{asPlainClient + "=1"}
	must(0, json.Unmarshal([]byte(u.ok(targets...)), &answers))
	return answers
}

// folderOf makes a folder of the user's, with the folders in it that the last release made, and their modes.
func folderOf(u user, below ...string) string {
	dir := openDir(u.t)
	for _, folder := range append([]string{""}, below...) {
		path := filepath.Join(dir, folder)
		must(0, os.MkdirAll(path, 0o750))
		must(0, os.Chmod(path, 0o750))
		must(0, os.Chown(path, int(u.account.Uid), sharedGroup))
	}
	return dir
}

// listeners returns the address of every TCP port that the processes listen on.
func listeners(pids ...int) (addresses []string) {
	var open []string
	for _, pid := range pids {
		open = append(open, must(must(procfs.NewProc(pid)).FileDescriptorTargets())...)
	}
	proc := must(procfs.NewDefaultFS())
	v6, _ := proc.NetTCP6() // there may be no IPv6
	for _, s := range append(must(proc.NetTCP()), v6...) {
		const listening = 10
		if s.St == listening && slices.Contains(open, fmt.Sprintf("socket:[%d]", s.Inode)) {
			addresses = append(addresses, net.JoinHostPort(s.LocalAddr.String(), strconv.FormatUint(s.LocalPort, 10)))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can start processes as other users")
	}
}

func TestDevIsForItsOwnerAlone(t *testing.T) {
	needRoot(t)
	t.Parallel()
	root := user{t: t}
	dir := folderOf(root.asAccount("daemon"), "nimbus", "nimbus/blobs", "supervisor-1", "supervisor-1/logs")
	metrics := testserver.FreeAddr(t)
	dev := root.asAccount("daemon").launch("dev", "-o", "json", "--dir", dir, "--listen", "127.0.0.1:0", "--metrics", metrics,
		"--allow-user", "bin", "--insecure")
	var at devcluster.Addresses
	select {
	case line := <-dev.ready:
		must(0, json.Unmarshal([]byte(line), &at))
	case <-time.After(patience):
		t.Fatal("topo dev did not become ready")
	}
	root.nimbus = at.Nimbus
	owner, operator, stranger := root.asAccount("daemon"), root.asAccount("bin"), root.asAccount("nobody")
	operator.env = append(operator.env, "TOPO_NIMBUS_USER=daemon")

	const secret = "card-4111"
	p := openPicky(owner, "picky")
	st := p.submit(2)
	p.feedOpenly(secret)
	p.awaitLetters(1)

	t.Run("every port", func(t *testing.T) {
		var targets []string
		for _, addr := range listeners(dev.cmd.Process.Pid, int(st.Workers[0].PID), int(st.Workers[1].PID)) {
			switch addr {
			case metrics:
			case strings.TrimPrefix(at.Web, "http://"):
				targets = append(targets, at.Web, at.Web+"/main.js", at.Web+"/api/v1/Nimbus/List")
			default:
				targets = append(targets, addr)
			}
		}
		if want := 3 + len([]string{"nimbus", "etcd", "supervisor", "supervisor", "worker", "worker"}); len(targets) != want {
			t.Errorf("there are %d targets, want %d: %v", len(targets), want, targets)
		}
		for target, answer := range stranger.callPlainly(targets...) {
			if !strings.HasPrefix(answer, codes.PermissionDenied.String()) && !strings.HasPrefix(answer, "403") {
				t.Errorf("%s answers a stranger with %.200s", target, answer)
			}
			mustSay(t, answer, `"nobody" may not`, `belongs to the user "daemon"`, "--allow-user nobody")
		}
		for _, u := range []user{owner, operator, root} {
			for target, answer := range u.callPlainly(targets...) {
				if !strings.HasPrefix(answer, codes.Unimplemented.String()) && !strings.HasPrefix(answer, "200") {
					t.Errorf("%s answers %+v with %s", target, u.account, answer)
				}
			}
		}
		if answer := stranger.callPlainly("http://" + at.Etcd + "/version"); strings.Contains(fmt.Sprint(answer), "etcdserver") {
			t.Errorf("etcd answers over HTTP: %v", answer)
		}
	})

	t.Run("metrics are for all, and quote no tuple", func(t *testing.T) {
		mustSay(t, owner.ok("status", "picky", "-o", "json"), secret)
		for target, answer := range stranger.callPlainly("http://"+metrics+"/metrics", "http://"+metrics+"/diagnosis") {
			mustSay(t, answer, "200 OK", "picky")
			if strings.Contains(answer, secret) {
				t.Errorf("%s quotes a tuple:\n%s", target, answer)
			}
		}
	})

	t.Run("the CLI", func(t *testing.T) {
		mustSay(t, stranger.fails(1, "list", "--nimbus-user", "daemon"), `"nobody" may not use this cluster`)
		// This one would be let in, but must first say that it means to hand its program to that user.
		mustSay(t, root.asAccount("bin").fails(1, "submit", probe(t), "--", "flow"), `belongs to the user "daemon"`, "--nimbus-user daemon")
		mustSay(t, root.ok("dead-letters", "picky", "show"), secret)
		operator.submit("theirs", "flow")
	})

	t.Run("names", func(t *testing.T) {
		mustSay(t, owner.ok("history", "picky", "-o", "json"), `"author": "daemon"`)
		mustSay(t, owner.ok("history", "theirs", "-o", "json"), `"author": "bin"`)
		mustSay(t, dev.logged(), `"admin":"bin","method":"/topo.v1.Nimbus/Submit"`, "refused a call")
		session := at.Web + "/api/v1/Dashboard/Session"
		mustSay(t, operator.callPlainly(session)[session], `"name":"bin","role":"admin"`)
	})

	t.Run("files", func(t *testing.T) {
		var paths []string
		must(0, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			paths = append(paths, path)
			return nil
		}))
		open := func(u user) string {
			const script = `for f; do if test -r "$f" || test -w "$f"; then echo "$f"; fi; done`
			cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, paths...)...)
			cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: u.account}
			return string(must(cmd.Output()))
		}
		mustSay(t, open(owner), "etcd.log", "dead-letters", "worker-0.log", "blobs")
		files := open(stranger)
		must(0, os.Chmod(dir, 0o711)) // as if it held other things too, and so had been left open
		files += open(stranger)
		if files != "" {
			t.Errorf("a stranger can use:\n%s", files)
		}
	})
}

// These are the users of the systemd units: nimbus has its own, and root's supervisor starts workers as a third.
func TestDaemonsOfDifferentUsers(t *testing.T) {
	needRoot(t)
	t.Parallel()
	etcd := must(localetcd.StartFor(t.Context(), t.TempDir(), endpoint.Everyone(), slog.Default()))
	t.Cleanup(etcd.Close)
	root := user{t: t}
	nimbus := root.asAccount("daemon").launch("nimbus", "--etcd", etcd.Addr(), "--listen", "127.0.0.1:0", "--dir", folderOf(root.asAccount("daemon")))
	root.nimbus = nimbus.await()
	home, store := openDir(t), folderOf(root.asAccount("nobody"))
	launch(t, "supervisor", "--etcd", etcd.Addr(), "--dir", home, "--checkpoints", store, "--drain",
		"--worker-user", "nobody", "--allow-user", "daemon").await()
	mustSay(t, nimbus.logged(), "an etcd without TLS lets every user")

	j := journal{root, "tally", probe(t)}
	j.dir = folderOf(root.asAccount("nobody"))
	st := decode[view.Status](j.user, j.submission("first", "tally")...)
	root.await("tally", "a checkpoint has crossed both workers", func(view.Status) bool {
		return root.run("savepoint", "tally").code == 0
	})

	// The workers' user may call its workers and attach to their supervisor, but may command neither daemon.
	workers, socket := listeners(int(st.Workers[0].PID), int(st.Workers[1].PID)), "unix://"+filepath.Join(home, "run", "control.sock")
	for name, refused := range map[string][]string{
		"nobody": {root.nimbus}, "daemon": {socket}, "bin": slices.Concat(workers, []string{root.nimbus, socket}),
	} {
		for target, answer := range root.asAccount(name).callPlainly(slices.Concat(workers, []string{root.nimbus, socket})...) {
			if strings.HasPrefix(answer, codes.PermissionDenied.String()) != slices.Contains(refused, target) {
				t.Errorf("%s answers %s with %s", target, name, answer)
			}
		}
	}
}
