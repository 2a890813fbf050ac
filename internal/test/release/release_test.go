package release

import (
	"bufio"
	"cmp"
	"context"
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	module = "github.com/topo/topo"
	number = "1.2.3-rc.1" // of the release that the test makes
	tag    = "v" + number
	here   = runtime.GOOS + "_" + runtime.GOARCH
)

// platforms must include this machine's.
var platforms = cmp.Or(os.Getenv("PLATFORMS"), "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64")

// A shell runs scripts in one folder.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// in returns a shell like s for a test, in an empty folder.
func (s shell) in(t *testing.T, env ...string) shell {
	return shell{t, t.TempDir(), append(env, s.env...)}
}

func (s shell) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), s.env...)
	return cmd
}

// run requires that a script succeed and print each of the wanted texts. It returns the output.
func (s shell) run(script string, want ...string) string {
	s.t.Helper()
	out, err := s.command(s.t.Context(), script).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	for _, text := range want {
		if !strings.Contains(string(out), text) {
			s.t.Errorf("%s\ndid not print %q:\n%s", script, text, out)
		}
	}
	return strings.TrimSpace(string(out))
}

// unpack returns the path of a program from its archive.
func (s shell) unpack(program, platform string) string {
	s.t.Helper()
	name := program + "_" + number + "_" + platform
	s.run(`tar -xzf "$REPO/dist/` + name + `.tar.gz"`)
	return filepath.Join(s.dir, name, program)
}

// TestRelease commits the working tree to a repository of its own, tags it, runs `make dist` there, and uses the result.
func TestRelease(t *testing.T) {
	if os.Getenv("TOPO_TEST_LONG") != "1" {
		t.Skip("it compiles for four platforms: set TOPO_TEST_LONG=1")
	}
	repo := t.TempDir()
	sh := shell{t, "../../..", []string{"REPO=" + repo, "GOWORK=off", "MAKEFLAGS=", "PLATFORMS=" + platforms, "GIT_CONFIG_GLOBAL=/dev/null"}}
	sh.run(`git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT - | tar -xC "$REPO"`)
	sh.dir = repo
	sh.run(`git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test && git tag ` + tag)
	sh.run(`mkdir dist && touch dist/bench.json dist/topo_0.1.0_amd64.deb && make dist`)

	t.Run("files", func(t *testing.T) { testFiles(t, sh.in(t)) })
	t.Run("log job", func(t *testing.T) { testLogJob(sh.in(t)) })
	t.Run("deb", func(t *testing.T) { testDeb(sh.in(t)) })
	t.Run("new module", func(t *testing.T) { testNewModule(t, sh.in(t)) })
}

func testFiles(t *testing.T, sh shell) {
	sums := sh.run(`cd "$REPO/dist" && sha256sum --check SHA256SUMS`)
	if n := strings.Count(sums, ": OK"); n != 1+strings.Count(platforms, "/")+strings.Count(platforms, "linux/") {
		t.Errorf("want the checksums of logtopology, and of the archives and packages for %s, got:\n%s", platforms, sums)
	}
	sh.run(`test -e "$REPO/dist/bench.json" -a ! -e "$REPO/dist/topo_0.1.0_amd64.deb"`)
	sh.run(`! make -C "$REPO" dist PLATFORMS=plan9/386`, "plan9/386 is not a supported platform")

	for platform := range strings.FieldsSeq(strings.ReplaceAll(platforms, "/", "_")) {
		info, err := buildinfo.ReadFile(sh.unpack("topo", platform))
		if err != nil {
			t.Fatal(err)
		}
		goos, goarch, _ := strings.Cut(platform, "_")
		for _, want := range []string{"\t" + tag + "\t", "GOOS=" + goos, "GOARCH=" + goarch, "CGO_ENABLED=0"} {
			if !strings.Contains(info.String(), want) {
				t.Errorf("the topo for %s was not built with %q:\n%s", platform, want, info)
			}
		}
	}
	sh.run(`cd topo_*_`+here+` && ./topo version && ls . deploy docs && grep ==== NOTICES`,
		"topo "+tag+" go", "LICENSE", "topo-nimbus.service", "install.md", "go.etcd.io/etcd/server/v3/LICENSE")
}

func testLogJob(sh shell) {
	sh = sh.in(sh.t, "LOGTOPOLOGY="+sh.unpack("logtopology", here), "TOPO_CONFIG=logs.yaml")
	sh.run(`printf 'first\nsecond\n' >shop.log
		echo 'sources: [{name: app, system: shop, files: {paths: [shop.log]}}]' >logs.yaml
		echo 'sinks: [{name: local, sqlite: {path: logs.db}}]' >>logs.yaml
		"$LOGTOPOLOGY" run --once
		echo third >>shop.log
		"$LOGTOPOLOGY" run --once`)
	if got := sh.run(`"$LOGTOPOLOGY" query -o raw`); got != "first\nsecond\nthird" {
		sh.t.Errorf("it has stored:\n%s", got)
	}
}

// testDeb installs the package under a root of its own.
func testDeb(sh shell) {
	const dpkg = `PATH=$PATH:/usr/sbin:/sbin fakeroot dpkg --root="$PWD" --log=/dev/null --force-script-chrootless --force-depends `
	const install = dpkg + `--install "$REPO/dist/topo_` + number + `_` + runtime.GOARCH + `.deb"`
	sh.run(`mkdir -p var/lib/dpkg && ` + install)
	sh.run(dpkg+`--status topo`, "install ok installed", "Version: 1.2.3~rc.1\n", "Depends: systemd (>= 243)")
	sh.run(`usr/bin/topo version`, "topo "+tag)
	sh.run(`cat etc/passwd`, "topo-nimbus:", "topo-worker:")
	sh.run(`cat usr/lib/systemd/system/*`, "ExecStart=/usr/bin/topo nimbus", "ExecStart=/usr/bin/topo supervisor")

	sh.run(`echo TOPO_ETCD=mine >etc/topo/topo.env && mkdir var/lib/topo && touch var/lib/topo/id
		systemctl --root="$PWD" enable topo-supervisor && ` + install)
	const enabled = "etc/systemd/system/multi-user.target.wants/topo-supervisor.service"
	sh.run(`test -L `+enabled+` && cat etc/topo/topo.env`, "TOPO_ETCD=mine")
	sh.run(dpkg + `--purge topo && test ! -e usr/bin/topo -a ! -L ` + enabled + ` -a -e var/lib/topo/id`)
}

// testNewModule gets Topo from the repository by git, and all else from this machine's module cache. It has a module
// cache of its own, since the tag is no true release.
func testNewModule(t *testing.T, sh shell) {
	cache := sh.run(`cd "$REPO" && go mod download 2>/dev/null && go env GOMODCACHE`)
	sh.env = append(sh.env,
		"TOPO="+sh.unpack("topo", here), "GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+cache+"/cache/download",
		"GOPRIVATE="+module, "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_VALUE_0=https://"+module, "GIT_CONFIG_KEY_0=url.file://"+sh.run(`echo "$REPO"`)+".insteadOf")
	sh.env = append(sh.env, "TOPO_NIMBUS="+startCluster(t, sh))

	sh.run(`mkdir words && cd words && go mod init example.com/words && cp "$REPO/examples/wordcount/main.go" .
		go get ` + module + `@` + tag + ` && go get . && "$TOPO" submit . --workers 2`)
	awaitOutput(sh, "wordcount", `"be" 2`)

	sh.run(`"$TOPO" new shop && cat shop/go.mod && "$TOPO" submit ./shop`, "require "+module+" "+tag)
	sh.run(`"$TOPO" kill shop && "$TOPO" kill wordcount`)

	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	sh.run(`cd words && GOARCH=`+other+` go build && ! "$TOPO" submit ./words`,
		"is built for "+runtime.GOOS+"/"+other, "build it with GOOS="+runtime.GOOS+" GOARCH="+runtime.GOARCH)
}

func awaitOutput(sh shell, topology, text string) {
	sh.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		out := sh.run(`"$TOPO" logs ` + topology)
		if strings.Contains(out, text) {
			return
		}
		if time.Now().After(deadline) {
			sh.t.Fatalf("%s has not printed %s:\n%s", topology, text, out)
		}
	}
}

// startCluster runs `topo dev` until the test ends, and returns the address of its nimbus.
func startCluster(t *testing.T, sh shell) string {
	dev := sh.command(t.Context(), `exec "$TOPO" dev --dir cluster --listen 127.0.0.1:0`)
	dev.Stderr, dev.WaitDelay = t.Output(), time.Minute
	dev.Cancel = func() error { return dev.Process.Signal(syscall.SIGTERM) } // so that it stops its workers
	out, err := dev.StdoutPipe()
	if err == nil {
		err = dev.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dev.Wait() }) // its error is the cancellation
	line, _ := bufio.NewReader(out).ReadString('\n')
	_, address, ok := strings.Cut(line, "nimbus at ")
	if !ok {
		t.Fatalf("topo dev printed %q", line)
	}
	return strings.TrimSpace(address)
}
