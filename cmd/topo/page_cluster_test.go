//go:build services

package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/testkit/testserver"
)

// freeze stops a daemon's process until thaw is called, or the test ends.
func (d *daemon) freeze() (thaw func()) {
	must(0, d.cmd.Process.Signal(syscall.SIGSTOP))
	thaw = func() { _ = d.cmd.Process.Signal(syscall.SIGCONT) } // it may have exited
	d.t.Cleanup(thaw)
	return thaw
}

// showsNothingAsLive checks a page whose nimbus does not answer.
func (b *browser) showsNothingAsLive() {
	b.t.Helper()
	b.see(".trouble", "nimbus does not answer")
	b.matches(".health", `^(Stale\n?)+$`)
	b.lacks(":is(.tile, .card, .graph, table):not(.stale, .stale *)")
	mustNotSay(b.t, b.text("main"), "Healthy", "keeps up", "all running", "all live")
}

func TestPageShowsFaultsOfTheControlPlane(t *testing.T) {
	t.Parallel()
	c, browsers := newCouncil(t), startChromium(t)
	firstWeb, secondWeb := testserver.FreeAddr(t), testserver.FreeAddr(t)
	first, second := c.start("n1", "nimbus", patient, "--web", firstWeb), c.start("n2", "nimbus", patient, "--web", secondWeb)
	c.start("a", "supervisor", "--drain")
	host := c.start("b", "supervisor", "--drain")
	o := newOnlooker(t, browsers, first.addr+","+second.addr, "http://"+firstWeb, "steady")
	o.start(2, "plain")
	overview, standby := browsers.open(t, "http://"+firstWeb), browsers.open(t, "http://"+secondWeb+"/#/steady")
	o.openTab("tasks")
	o.see(".head .health", "Healthy")

	// A supervisor hangs. Its worker may well run, but nobody can vouch for that.
	thaw := host.freeze()
	o.see(".head .health", "Unhealthy")
	o.see(".finding", host.addr)
	o.see(".head .summary", "1 of 2 workers")
	o.matches("[data-worker] .pill.fault", "^(unknown|lost)$")
	overview.matches(o.card(), "Unhealthy.*1 of 2 workers")
	overview.see(".hosts tbody tr:first-child", host.addr+"lost")
	overview.see(tileOf("Hosts"), "1 lost")
	overview.screenshot("lost-host")
	thaw()
	o.see(".head .health", "Healthy")
	overview.see(o.card(), "Healthy")
	standby.see(".notice", "on standby")
	standby.has("[name=kill]:disabled")

	// The leader hangs, and the standby is elected.
	thaw = first.freeze()
	o.showsNothingAsLive()
	overview.showsNothingAsLive()
	o.screenshot("stale")
	overview.screenshot("stale-overview")
	standby.has("[name=kill]:enabled")
	standby.lacks("main > .notice")
	standby.see(".head .health", "Healthy")
	thaw()
	o.see("main > .notice a", secondWeb)
	o.has("[name=kill]:disabled")
	o.see(".head .health", "Healthy")
	overview.see(".heading", "led by the nimbus at "+second.addr)
	overview.lacks(".stale")

	// However soon a nimbus is back, its samples are not joined to those of its last run.
	const pieces = `document.querySelector('.chart .line').getAttribute('d').split('M').length - 1`
	before := eval[int](standby, pieces)
	second.stop(syscall.SIGTERM)
	c.start("n2", "nimbus", patient, "--web", secondWeb)
	eventually(t, "the chart's line starts anew", func() bool { return eval[int](standby, pieces) > before })
	standby.screenshot("charts")

	// The first view fetches only the cards that it shows.
	o.ok("submit", must(buildFaulty()), "--name", "spare", "--", "plain")
	overview.visit("#/?cards=1")
	overview.see("[name=cards]", "1 of 2")
	overview.matches(".card h3", `^\w+$`)
	overview.click("[name=cards]")
	overview.matches(".card h3", `^\w+\n\w+$`)

	// Of a topology whose key cannot be read, nimbus knows only the name.
	etcd := must(clientv3.New(clientv3.Config{Endpoints: []string{testserver.EtcdAddr}}))
	defer etcd.Close()
	must(etcd.Put(t.Context(), c.etcd[len(c.etcd)-1]+"/topologies/garbled", "garbage"))
	o.visit("#/garbled/tap")
	o.see(".finding", "cannot read the etcd key")
	o.see(".entries", "/topologies/garbled")
	o.screenshot("unreadable")
	overview.matches(".card:first-child", "garbled(Degraded|Unhealthy)")

	// A folder in the place of the file that a supervisor tries to write makes its disk refuse, even as root.
	eventually(t, "the trial file is blocked", func() bool { return os.MkdirAll(filepath.Join(host.dir, ".probe", "full"), 0o750) == nil })
	overview.matches(".hosts tbody", "^"+host.addr+"takes no work.*It cannot write to its disk")
	overview.screenshot("host-problem")

	// Of 200 hosts, those in trouble come first, and the rest wait to be asked for.
	eval[any](overview, `{
		const nodes = Array.from({length: 200}, (_, i) => ({
			live: true, workers: 10, tasks: 40, topologies: Array.from({length: 10}, (_, n) => 'job-' + (10 * i + n)),
			host: {id: 'host-' + i, address: '', labels: {}, no_room_for: [], problem: i === 150 ? 'has a full disk' : ''},
		}));
		const real = fetch;
		window.fetch = (url, init) => url.endsWith('/Nodes') ? Promise.resolve(Response.json({nodes})) : real(url, init);
	}`)
	overview.matches(".hosts tbody", `^host-150takes no work.*and 5 moreIt has a full disk\.host-0live`)
	overview.see(tileOf("Hosts"), "1 with a problem")
	overview.screenshot("many-hosts")
	overview.see("[name=hosts]", "20 of 200")
	overview.click("[name=hosts]")
	overview.matches(".hosts tbody th", `host-38$`)
	overview.fill("[name=host]", "JOB-1999")
	overview.matches(".hosts tbody th", `^host-199$`)
}
