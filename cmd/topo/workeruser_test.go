//go:build services

package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	account "os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/deadletter"
)

// shellAs runs a script as a user, with the arguments as $1 and so on.
func shellAs(name, script string, args ...string) error {
	u := must(account.Lookup(name))
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential: &syscall.Credential{Uid: uint32(must(strconv.Atoi(u.Uid))), Gid: uint32(must(strconv.Atoi(u.Gid)))},
	}
	return cmd.Run()
}

// openPicky is newPicky for workers that run as another user.
func openPicky(u user, name string) picky {
	p := picky{user: u, name: name, files: openDir(u.t)}
	must(0, os.Chmod(p.files, 0o777))
	return p
}

// feedOpenly is feed for such workers.
func (p picky) feedOpenly(lines ...string) {
	whole := write(p.t, filepath.Join(p.files, "next"), strings.Join(lines, "\n"))
	must(0, os.Chmod(whole, 0o644))
	must(0, os.Rename(whole, filepath.Join(p.files, "input")))
}

func TestWorkersRunAsAnotherUser(t *testing.T) {
	t.Parallel()
	v := newVault(t)
	refusal := func(dir, user string) string {
		return v.as("supervisor-b").fails(1, "supervisor", "--etcd", v.etcd(), "--dir", dir, "--worker-user", user)
	}
	if os.Geteuid() != 0 {
		mustSay(t, refusal(t.TempDir(), "nobody"), "run the supervisor as root")
		t.Log("the rest of this test takes root")
		return
	}
	v.start("nimbus-n").await()
	v.start("supervisor-a", "--worker-user", "nobody,steady=daemon").await()
	home := filepath.Join(v.root, "supervisor-a")

	p := openPicky(v.user, "picky")
	first := p.submit(2)
	v.dir = t.TempDir()
	write(t, filepath.Join(v.dir, "conf", "site.yaml"), "a setting")
	steady := v.submit("steady", "flow", "--file", "conf/site.yaml")
	awaitFlow(t, steady)

	t.Run("reach", func(t *testing.T) {
		for user, pid := range map[string]int64{"nobody": first.Workers[0].PID, "daemon": steady.Workers[0].PID} {
			uid := must(account.Lookup(user)).Uid
			mustSay(t, string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "Uid:"+strings.Repeat("\t"+uid, 4),
				"CapEff:\t0000000000000000")
		}
		work := must(os.Readlink(fmt.Sprintf("/proc/%d/cwd", steady.Workers[0].PID)))
		for _, c := range []struct {
			user, script, path string
			may                bool
		}{
			{"daemon", `cat "$1"`, work + "/conf/site.yaml", true},
			{"daemon", `touch "$1" && rm "$1"`, work + "/conf/scratch", true},
			{"daemon", `ls "$1"`, steady.Workers[0].DataDir, true},
			{"daemon", `mv "$1" "$1.old"`, work + "/conf", false},
			{"daemon", `cat "$1"`, work + "/../record", false},
			{"daemon", `cat "$1"`, v.certs("supervisor-a/issuer.pem"), false},
			{"daemon", `ls "$1"`, home + "/blobs", false},
			{"nobody", `cat "$1"`, work + "/conf/site.yaml", false},
			{"nobody", `ls "$1"`, steady.Workers[0].DataDir, false},
			{"nobody", `cat "$1"`, fmt.Sprintf("/proc/%d/environ", steady.Workers[0].PID), false},
			{"daemon", `cat "$1"`, fmt.Sprintf("/proc/%d/environ", steady.Workers[0].PID), false},
		} {
			if err := shellAs(c.user, c.script, c.path); (err == nil) != c.may {
				t.Errorf("%s runs %s on %s: %v", c.user, c.script, c.path, err)
			}
		}
	})

	// The supervisor queues dead letters that the workers can then replay. A reader learns nothing of them.
	p.feedOpenly("card-4111", "card-4222")
	p.awaitLetters(2)
	mustSay(t, v.ok("status", "picky", "-o", "json"), "card-4")
	if seen := v.as("reader-board").ok("status", "picky", "-o", "json"); strings.Contains(seen, "card-4") {
		t.Errorf("a reader sees a tuple:\n%s", seen)
	}
	p.set("fixed", true)
	p.do("replay", "--all")
	p.mustHaveDone([]string{"card-4111", "card-4222"})

	// It follows no link to where the workers' user could not go itself.
	p.set("fixed", false)
	p.feedOpenly("card-4333")
	p.awaitLetters(1)
	v.ok("kill", "picky")
	link := deadletter.Dir(steady.Workers[0].DataDir)
	if err := shellAs("daemon", `rm -rf "$2" && ln -s "$1" "$2"`, deadletter.Dir(first.Workers[0].DataDir), link); err != nil {
		t.Fatal(err)
	}
	if r := v.run("dead-letters", "steady", "list"); strings.Contains(r.stdout, "card-4333") ||
		!strings.Contains(r.stderr, "permission denied") {
		t.Errorf("one topology's link to another's letters gave %+v", r)
	}
	v.run("dead-letters", "steady", "purge", "--all")
	p.awaitLetters(1)
	must(0, os.Remove(link))

	mustSay(t, refusal(openDir(t), "root"), "name a user that is neither")
	mustSay(t, refusal(openDir(t), "no-such-user"), "useradd")
	mustSay(t, refusal(openDir(t), "logs=nobody"), "the others would run as root")
	mustSay(t, refusal(v.certs("ca/below"), "nobody"), "cannot reach", "chmod o+x")
	for file, mode := range map[string]fs.FileMode{"": 0o755, "supervisor-b": 0o755, "supervisor-b/etcd.pem": 0o644} {
		must(0, os.Chmod(v.certs(file), mode))
	}
	mustSay(t, refusal(openDir(t), "nobody"), "nobody can read the supervisor's key", "etcd.pem")
}
