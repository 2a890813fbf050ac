package main

import (
	"runtime"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	u := user{t: t, nimbus: testserver.FreeAddr(t), dir: t.TempDir()}
	for _, c := range []struct {
		code int
		want string
		args []string
	}{
		{2, "Did you mean this?", []string{"stauts"}},
		{2, "the name of one topology", []string{"kill"}},
		{2, "go after --", []string{"submit", "pkg", "run"}},
		{2, "--config; the topology's own arguments go after --", []string{"submit", "pkg", "--config", "x"}},
		{2, "is empty", []string{"submit", ""}},
		{2, "--timeout must be more than 0", []string{"submit", "pkg", "--timeout", "0"}},
		{2, "the name of a shell", []string{"completion", "bsah"}},
		{2, "use table or json", []string{"list", "-o", "yaml"}},
		{2, "give --dir", []string{"supervisor"}},
		{2, "topo upgrade NAME ./wordcount", []string{"upgrade", "./wordcount"}},
		{1, "--certs is required", []string{"secure-etcd"}},
		{2, "as KEY=VALUE", []string{"supervisor", "--dir", "s", "--label", "web"}},
		{2, "as a size", []string{"supervisor", "--dir", "s", "--memory", "lots"}},
		{2, "as COMPONENT=N", []string{"rebalance", "logs", "--tasks", "8"}},
		{2, "both 1 and 2", []string{"rebalance", "logs", "--tasks", "a=1, a=2"}},
		{2, "at least 1", []string{"rebalance", "logs", "--workers", "0"}},
		{2, "give a whole number of workers", []string{"rebalance", "logs", "--workers", "-3"}},
		{2, "give a whole number of workers", []string{"submit", "pkg", "--workers", "99999999999"}},
		{2, "give the number of a revision", []string{"rollback", "logs", "--revision", "-1"}},
		{2, "cannot be negative", []string{"kill", "logs", "--timeout", "-1s"}},
		{2, "of 8760h at most", []string{"deactivate", "logs", "--timeout", "2562047h"}},
		{2, "the id of one host", []string{"nodes", "drain"}},
		{2, `unknown command "drian"`, []string{"nodes", "drian", "a"}},
		{2, "comes first: topo dead-letters logs list", []string{"dead-letters", "list", "logs"}},
		{2, "and then list, show, replay or purge", []string{"dead-letters", "logs"}},
		{2, `cannot "lsit"`, []string{"dead-letters", "logs", "lsit"}},
		{2, "or give --all", []string{"dead-letters", "logs", "purge"}},
		{2, "either it or the filters", []string{"dead-letters", "logs", "purge", "--all", "--to", "1h"}},
		{2, "purge takes no --limit", []string{"dead-letters", "logs", "purge", "--all", "--limit", "1"}},
		{2, "give it once", []string{"dead-letters", "logs", "purge", "--component", "a", "--component", "b"}},
		{2, "--reason is empty", []string{"dead-letters", "logs", "purge", "--to", "1h", "--reason", ""}},
		{2, "the greater is the earlier", []string{"dead-letters", "logs", "list", "--from", "1h", "--to", "2d"}},
		{2, "with its zone", []string{"dead-letters", "logs", "list", "--from", "2026-03-01 08:00:00"}},
		{2, `"../up" is not allowed`, []string{"dead-letters", "../up", "list", "--data-dir", "."}},
		{1, "--data-dir ./topo-data", []string{"dead-letters", "logs", "list", "-o", "json"}},
		{1, "has stored nothing yet", []string{"dead-letters", "logs", "list", "--data-dir", "nowhere"}},
		{1, "the folder above", []string{"dead-letters", "logs", "list", "--data-dir", "topo-data/logs/"}},
		{1, "cannot reach nimbus at " + u.nimbus + ": start it with `topo dev`", []string{"list"}},
		{1, "write it as HOST:PORT", []string{"list", "--nimbus", "localhost"}},
		{1, "--insecure", []string{"nimbus", "--dir", "n", "--etcd", u.nimbus, "--listen", "0.0.0.0:0"}},
		{1, "--insecure", []string{"supervisor", "--dir", "s", "--etcd", u.nimbus, "--listen", ":0"}},
		{1, "--cores -1 is out of range", []string{"supervisor", "--dir", "s", "--etcd", u.nimbus, "--cores", "-1"}},
		{1, "give an absolute path", []string{"supervisor", "--dir", "s", "--etcd", u.nimbus, "--checkpoints", "state"}},
		{1, "what `topo savepoint` printed", []string{"submit", "pkg", "--from", ""}},
		{1, "--env-file: read a file of variables", []string{"supervisor", "--dir", "s", "--etcd", u.nimbus, "--env-file", "none"}},
	} {
		mustSay(t, u.fails(c.code, c.args...), c.want)
	}
	mustSay(t, u.ok("completion", "bash"), "__start_topo")
}

func TestFlagsFromEnvironment(t *testing.T) {
	t.Parallel()
	u := user{t: t, nimbus: testserver.FreeAddr(t), env: []string{"TOPO_OUTPUT=json", "TOPO_TIMEOUT=soon"}}
	mustSay(t, u.ok("version"), `"go": "`+runtime.Version())
	mustSay(t, u.ok("version", "-o", "table"), " "+runtime.Version()+" ")
	mustSay(t, u.fails(2, "kill", "x"), "TOPO_TIMEOUT", "soon")
}
