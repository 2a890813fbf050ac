package client_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/cluster/localetcd"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/nimbus"
	"github.com/topo/topo/nimbus/client"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/supervisor"
	"github.com/topo/topo/topology"
)

var (
	quiet      = slog.New(slog.DiscardHandler)
	totals     = topology.NewState[string, int]("totals")
	quickTrial = &topov1.TrialTerms{Watch: durationpb.New(0)}
)

// TestMain makes the test binary a topology's program when its first argument is "worker".
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "worker" {
		topology.Main(build(os.Args[2:]))
		return
	}
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// build returns a topology with state. With the argument "broken", its bolt cannot start.
func build(args []string) *topology.Topology {
	t := topology.New("counts", topology.CheckpointEvery(100*time.Millisecond), topology.Logger(quiet))
	words := topology.AddSpout(t, "words", spout.Values("a", "b", "a"))
	count := bolt.Sink(func(c *topology.Context, word string) error {
		*totals.Update(c, word)++
		return nil
	})
	if slices.Contains(args, "broken") {
		count = failing(count)
	}
	topology.AddBolt(t, "count", topology.Fields(words, func(word string) string { return word }), count, topology.Keep(totals))
	return t
}

func failing[B any](func(context.Context, topology.Task) (B, error)) func(context.Context, topology.Task) (B, error) {
	return func(context.Context, topology.Task) (none B, _ error) { return none, errors.New("broken on purpose") }
}

// startCluster starts a cluster whose supervisor runs workers as goroutines, with TLS if certs names an authority's folder.
func startCluster(certs string) (address string, stop func()) {
	return startClusterWith(certs, func(ctx context.Context, job supervisor.Job) error {
		return topology.Work(ctx, build(job.Args), job.Ticket)
	})
}

func startClusterWith(certs string, work func(context.Context, supervisor.Job) error) (address string, stop func()) {
	dir := must(os.MkdirTemp("", "cluster"))
	ctx, cancel := context.WithCancel(context.Background())
	etcd := must(localetcd.Start(ctx, dir))
	members, ready := []string{"http://" + etcd.Addr()}, make(chan string, 1)
	folder := func(holder string) string {
		if certs == "" {
			return ""
		}
		return filepath.Join(certs, holder)
	}
	var daemons sync.WaitGroup
	start := func(run func() error) string {
		daemons.Go(func() { must(0, run()) })
		return <-ready
	}
	address = start(func() error {
		return nimbus.Run(ctx, nimbus.Config{
			Etcd: members, Dir: filepath.Join(dir, "nimbus"), Listen: "127.0.0.1:0", Certs: folder("nimbus-n"), Logger: quiet,
			Ready: func(at nimbus.Addresses) { ready <- at.API },
		})
	})
	start(func() error {
		return supervisor.Run(ctx, supervisor.Config{
			Etcd: members, Dir: filepath.Join(dir, "host"), Checkpoints: filepath.Join(dir, "checkpoints"), Work: work,
			Certs: folder("supervisor-s"), Drain: true, Logger: quiet, Ready: func(host string) { ready <- host },
		})
	})
	return address, func() {
		cancel()
		daemons.Wait()
		etcd.Close()
		_ = os.RemoveAll(dir)
	}
}

func connect(t *testing.T, cfg client.Config) *client.Client {
	c := must(client.Connect(cfg))
	t.Cleanup(c.Close)
	return c
}

func embedded(args ...string) client.Program {
	return client.Program{Graph: must(build(args).Graph()), Args: args}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "--") {
		t.Errorf("got %v, want an error with %q and no flag", err, text)
	}
}

func TestATopologysLifeOverTLS(t *testing.T) {
	t.Parallel()
	certs, ctx := t.TempDir(), t.Context()
	authority := must(pki.OpenAuthority(certs))
	for _, holder := range must(pki.ParseHolders([]string{"admin=a", "reader=r", "nimbus=n", "supervisor=s"})) {
		must(0, authority.Issue(holder, time.Now().AddDate(1, 0, 0)))
	}
	address, stop := startCluster(certs)
	defer stop()
	_, err := connect(t, client.Config{Nimbus: []string{address}}).List(ctx)
	wantError(t, err, "Config.Certs")

	// Nothing listens at the first address.
	c := connect(t, client.Config{Nimbus: []string{testserver.FreeAddr(t), address}, Certs: filepath.Join(certs, "admin-a")})
	must(c.Submit(ctx, client.Submission{Program: embedded("one"), Name: "shop"}))
	_, err = c.Submit(ctx, client.Submission{Program: embedded("one"), Name: "shop"})
	wantError(t, err, "end it with Client.Kill, or choose another Submission.Name")
	_, err = connect(t, client.Config{Nimbus: []string{address}, Certs: filepath.Join(certs, "reader-r")}).Kill(ctx, "shop")
	wantError(t, err, "so give Config.Certs a folder")
	_, err = c.Rollback(ctx, "shop", 9, nil)
	wantError(t, err, "Client.History shows")
	_, err = c.Status(ctx, "orders--from")
	if want := `there is no topology "orders--from": Client.List shows`; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
	if list := must(c.List(ctx)); len(list) != 1 || list[0].GetName() != "shop" {
		t.Errorf("the list is %v", list)
	}

	must(0, c.Deactivate(ctx, "shop"))
	if !must(c.Status(ctx, "shop")).GetInactive() {
		t.Error("it is still active")
	}
	must(0, c.Activate(ctx, "shop"))
	must(0, c.Rebalance(ctx, "shop", 2, map[string]uint32{"count": 3}))
	if st := must(c.Status(ctx, "shop")); st.GetInactive() || len(st.GetWorkers()) != 2 ||
		len(st.GetAssignment().GetTasks()["count"].GetWorkers()) != 3 {
		t.Errorf("after the rebalance: %v", st)
	}

	_, err = c.Upgrade(ctx, "shop", embedded("two"), &topov1.TrialTerms{Timeout: durationpb.New(0)})
	wantError(t, err, "TrialTerms.Timeout")
	if r := must(c.Upgrade(ctx, "shop", embedded("two"), quickTrial)); r.GetNumber() != 2 {
		t.Errorf("the upgrade made %v", r)
	}
	if r := must(c.Rollback(ctx, "shop", 1, quickTrial)); r.GetNumber() != 3 {
		t.Errorf("the rollback made %v", r)
	}
	if h := must(c.History(ctx, "shop")); len(h) != 3 || h[2].GetNumber() != 3 {
		t.Errorf("the history is %v", h)
	}
	_, err = c.Upgrade(ctx, "shop", embedded("broken"), quickTrial)
	wantError(t, err, "It runs revision 3, as before")

	savepoint := must(c.Savepoint(ctx, "shop"))
	st := must(c.Submit(ctx, client.Submission{Program: embedded(), Savepoint: savepoint}))
	if got := st.GetWorkers()[0].GetReport().GetCheckpoints().GetResumed().GetSavepoint(); got != savepoint {
		t.Errorf("the copy started from %q, want %q", got, savepoint)
	}

	must(c.Kill(ctx, "counts"))
	must(c.Kill(ctx, "shop"))
	if _, err := c.Status(ctx, "shop"); !errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrUnreachable) {
		t.Errorf("after the kill: %v", err)
	}
}

func TestSubmitABinary(t *testing.T) {
	t.Parallel()
	address, stop := startClusterWith("", nil)
	defer stop()
	c, ctx := connect(t, client.Config{Nimbus: []string{address}}), t.Context()
	st := must(c.Submit(ctx, client.Submission{Program: client.Program{Path: must(os.Executable()), Args: []string{"worker"}}}))
	if pid := st.GetWorkers()[0].GetPid(); pid == 0 || pid == int64(os.Getpid()) {
		t.Errorf("the worker's pid is %d", pid)
	}
	if r := must(c.Upgrade(ctx, "counts", client.Program{Env: []string{"A=b"}}, quickTrial)); r.GetNumber() != 2 {
		t.Errorf("an upgrade that keeps the binary made %v", r)
	}
	must(c.Kill(ctx, "counts"))
}

func TestErrorsNameFields(t *testing.T) {
	for field, cfg := range map[string]client.Config{
		"Config.Nimbus": {Nimbus: []string{"localhost"}}, "Config.Certs": {Certs: t.TempDir()},
		"Config.NimbusUsers": {NimbusUsers: []string{"no such user"}}, "Config.Timeout": {Timeout: -1},
	} {
		_, err := client.Connect(cfg)
		wantError(t, err, field)
	}
	c := connect(t, client.Config{Nimbus: []string{testserver.FreeAddr(t)}})
	for text, p := range map[string]client.Program{
		"Program.Path or Program.Graph": {}, "cannot be combined": {Path: ".", Graph: embedded().Graph},
		"Program.Files": {Path: ".", Files: []string{"missing"}}, "Program.Env": {Path: ".", Env: []string{"A"}},
		"Program.Tags": {Path: must(os.Executable()), Tags: "x"},
	} {
		_, err := c.Submit(t.Context(), client.Submission{Program: p})
		wantError(t, err, text)
	}
	_, err := c.List(t.Context())
	wantError(t, err, "Config.Nimbus")
	if !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("%v is not ErrUnreachable", err)
	}
}

func TestErrorsKeepTheUsersPaths(t *testing.T) {
	c := connect(t, client.Config{Nimbus: []string{testserver.FreeAddr(t)}})
	for _, path := range []string{"./shop--env", "./my --env dir", "./--certs: x", "./`topo list`", "./or choose another --name"} {
		_, certsErr := client.Connect(client.Config{Certs: path})
		_, pathErr := c.Submit(t.Context(), client.Submission{Program: client.Program{Path: path}})
		_, fileErr := c.Submit(t.Context(), client.Submission{Program: client.Program{Path: ".", Files: []string{path}}})
		for _, err := range []error{certsErr, pathErr, fileErr} {
			if err == nil || !strings.Contains(err.Error(), path[2:]) {
				t.Errorf("got %v, want an error with %s", err, path)
			}
		}
	}
}

func TestTheClientLinksNoServer(t *testing.T) {
	for pkg := range strings.FieldsSeq(string(must(exec.CommandContext(t.Context(), "go", "list", "-deps").Output()))) {
		if strings.HasPrefix(pkg, "go.etcd.io/") || strings.HasSuffix(pkg, "/topo/nimbus") {
			t.Errorf("it links %s", pkg)
		}
	}
}
