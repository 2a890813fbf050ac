//go:build services

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/testserver"
)

// desk is what the tests of the page's actions share: a leader and a standby with their pages, a host, and a browser.
type desk struct {
	council             council
	chromium            *chromium
	leader, standby     member
	leaderAt, standbyAt string // the addresses of their pages
}

// open returns a user of the cluster, and a tab on the leader's page.
func (d *desk) open(t *testing.T, hash string) (user, *browser) {
	return user{t: t, nimbus: d.leader.addr}, d.chromium.open(t, "http://"+d.leaderAt+"/"+hash)
}

func TestActionsInChromium(t *testing.T) {
	t.Parallel()
	d := &desk{council: newCouncil(t), leaderAt: testserver.FreeAddr(t), standbyAt: testserver.FreeAddr(t)}
	d.leader = d.council.start("n1", "nimbus", "--web", d.leaderAt, patient)
	d.standby = d.council.start("n2", "nimbus", "--web", d.standbyAt, patient)
	d.council.start("host", "supervisor", "--drain")
	d.chromium = startChromium(t)
	t.Run("logs", d.testLogs) // alone, since it stops the standby, for which a submission would wait
	for name, test := range map[string]func(*testing.T){
		"letters": d.testLetters, "replay": d.testReplay, "level": d.testLevel,
		"rebalance": d.testRebalance, "kill": d.testKill, "rollback": d.testRollback,
		"late-kill": d.testLateKill, "queue": d.testQueue,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// confirmed presses a button, and then that of its dialog.
func (b *browser) confirmed(button string) {
	b.t.Helper()
	b.click(button)
	b.click("dialog [type=submit]")
}

// reported waits for a report of the given tone, dismisses it, and returns its text.
func (b *browser) reported(tone, phrase string) string {
	b.t.Helper()
	b.see(".reports, dialog", phrase)
	text := b.see(".reports ."+tone, phrase)
	b.click(".reports ." + tone + " button")
	return text
}

func (d *desk) testRebalance(t *testing.T) {
	u, b := d.open(t, "#/sizes")
	size := write(t, filepath.Join(t.TempDir(), "size"), "20")
	u.ok("submit", probe(t), "--name", "sizes", "--", "count", size)

	b.click("[name=rebalance]")
	b.see("dialog", "If a factory then fails, the topology is down")
	b.fill("[name=workers]", "99999999999")
	b.click("dialog [type=submit]")
	if !eval[bool](b, "document.querySelector('[name=workers]').validity.rangeOverflow") {
		t.Error("a huge number of workers is not refused in its field")
	}
	b.fill("[name=workers]", "50")
	b.screenshot("rebalance")
	b.click("dialog [type=submit]")
	b.see(".reports .limit", "It gets 5 workers and not 50")
	b.screenshot("rebalance-capped")
	b.reported("limit", "sizes is running on 5 workers")

	b.see(".head", "5 workers")
	b.click("[name=rebalance]")
	b.fill("[name='tasks/sink']", "3")
	b.click("dialog [type=submit]")
	b.see(".reports", "3 tasks of sink")
	if s := u.status("sizes"); len(s.Workers) != 5 || len(s.Components[2].Tasks) != 3 {
		t.Errorf("a change of tasks alone has left:\n%s", s.Table())
	}

	// The refusal is in sight, however little of the dialog's fields is.
	must(0, os.Remove(size))
	b.do("Emulation.setDeviceMetricsOverride", args{"width": desktopWidth, "height": 400, "deviceScaleFactor": 1, "mobile": false})
	b.click("[name=rebalance]")
	b.fill("[name=workers]", "1")
	b.click("dialog [type=submit]")
	mustSay(t, b.see("dialog [role=alert]", "sizes was not rebalanced"), "no such file")
	if !eval[bool](b, `(({x, y}) => !!document.elementFromPoint(x + 20, y + 20).closest('[role=alert]'))(
		document.querySelector('dialog [role=alert]').getBoundingClientRect())`) {
		t.Error("the refusal is out of sight")
	}
	b.screenshot("rebalance-failed")
	u.ok("kill", "sizes")
}

func (d *desk) testKill(t *testing.T) {
	u, b := d.open(t, "#/")
	first := u.submit("holder", "flow")
	b.visit("#/holder")
	b.click("[name=kill]")
	b.see("dialog", "Kill holder?")
	b.screenshot("kill")
	eval[bool](b, "history.back(), true")
	b.lacks("dialog")

	// A page that has not heard of the next submission cannot change it, and one that has closes its dialog.
	b.visit("#/holder")
	b.click("[name=deactivate]")
	b.do("Network.enable", nil)
	b.do("Network.setBlockedURLs", args{"urls": []string{"*/Nimbus/Status"}})
	u.ok("kill", "holder")
	u.submit("holder", "hold")
	b.click("dialog [type=submit]")
	b.see("dialog [role=alert]", "submitted again")
	if s := u.status("holder"); s.State != "active" || s.Deployment == first.Deployment {
		t.Errorf("the new submission is:\n%s", s.Table())
	}
	b.do("Network.setBlockedURLs", args{"urls": []string{}})
	b.reported("limit", "so the dialog was closed")
	b.lacks("dialog")

	b.confirmed("[name=kill]")
	b.see(".head .pill", "killing")
	b.click("dialog [type=button]")
	b.see(".reports", "Draining…")
	b.visit("#/")
	u.run("kill", "holder", "--timeout", "1s") // which cuts the drain short
	b.see(".reports .limit", "unacked")
	b.screenshot("kill-unacked")
	b.reported("limit", "3 unacked")
}

func (d *desk) testRollback(t *testing.T) {
	u, b := d.open(t, "#/versions")
	j := submitJournal(u, "versions")
	j.ok(j.upgrade("second", "--watch", "1s")...)
	j.ok(j.upgrade("third", "--watch", "1h", "--detach")...)

	b.see(".head .release", "revision 3 on trial")
	b.see("[name=rollback]", "Call off the trial")
	b.click("[name=rollback]")
	b.see("dialog", "Call off revision 3 of versions?")
	b.screenshot("call-off")
	b.click("dialog [type=submit]")
	b.reported("calm", "revision 2 is to run again")
	j.awaitEntry("second")

	b.see("[name=rollback]", "Roll back")
	b.click("[name=rollback]")
	b.see("dialog option", "Revision 1")
	b.see("dialog", "replaces revision 2")
	b.screenshot("roll-back")
	b.click("dialog [type=submit]")
	b.reported("calm", "Revision 4, a copy of revision 1")
	j.awaitEntry("first")
	u.ok("kill", "versions")
}

func (d *desk) testLevel(t *testing.T) {
	u, b := d.open(t, "#/levels/logs/1")
	s := u.submit("levels", "shop", "--workers", "2")
	debugLines := func(worker int) int {
		return strings.Count(string(must(os.ReadFile(s.Workers[worker].Log))), "DEBUG")
	}
	awaitDebug := func() {
		t.Helper()
		before := debugLines(1)
		eventually(t, "worker 1 logs a line of debug", func() bool { return debugLines(1) > before })
	}

	b.choose("[aria-label='Log level']", "error")
	b.choose("[aria-label='Log level']", "debug")
	b.click("[name=level]")
	b.reported("good", "1 worker took the level debug")
	b.see(".levels", "debug for worker 1, until")
	b.see(".feed", "DEBUG")
	b.screenshot("log-level")
	if times := strings.Count(d.leader.logged(), "given the log level"); times != 1 {
		t.Errorf("a level was set %d times", times)
	}

	signalWorker(t, s.Workers[1], syscall.SIGKILL)
	u.await("levels", "the worker is back", func(s view.Status) bool { return s.WorkersRunning == 2 && s.Workers[1].Restarts == 1 })
	awaitDebug()
	u.ok("rebalance", "levels", "--tasks", "sort=3")
	awaitDebug()
	if debugLines(0) > 0 {
		t.Error("worker 0 has taken the level too")
	}
	mustSay(t, u.ok("log-level", "levels", "reset", "--worker", "1"), "levels on worker 1 has no level of yours now")
	b.lacks(".levels")
	u.ok("kill", "levels")
}

func (d *desk) testLogs(t *testing.T) {
	u := user{t: t, nimbus: d.leader.addr}
	s := u.submit("noisy", "shop")
	page := "http://" + d.standbyAt + "/#/noisy/"
	b := d.chromium.open(t, page+"letters")
	b.click("[name=open]")
	b.see(".letter .value", `"ID": 1152921504606846986`)
	b.has("[name=delete-all]:disabled")
	b.screenshot("standby-letters")

	path, written := s.Workers[0].Log, 0
	appendLines := func(text string, n int) {
		f := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
		defer f.Close()
		for range n {
			written++
			must(fmt.Fprintf(f, "%s %d\n", text, written))
		}
	}
	appendLines("panic: the cause", 1)
	appendLines("goroutine", 3000)
	b.openTab("logs")
	if strings.Contains(b.see(".feed", "goroutine 3001"), "the cause") {
		t.Fatal("the cause can be seen without a search")
	}
	b.choose("[aria-label='Log level']", "debug")
	b.has("[name=level][title*=leader]:disabled")
	b.fill("[name=search]", "PANIC:")
	b.await(".feed samp", "the cause alone", func(text string) bool { return text == "panic: the cause 1" })
	b.choose("[aria-label=Context]", "20")
	b.see(".feed > :last-child", "goroutine 21")
	eventually(t, "the match is in sight", func() bool {
		return eval[bool](b, "(top => top('.feed .match') >= top('.feed'))(e => document.querySelector(e).getBoundingClientRect().top)")
	})
	b.screenshot("logs-search")
	b.reload()
	b.see(".feed > :first-child", "the cause")
	if got := u.ok("logs", "noisy", "--search", "panic:", "--after", "1"); got != "[0] panic: the cause 1\n[0] goroutine 2\n" {
		t.Errorf("the CLI finds %q", got)
	}

	// More streams than the browser has connections leave it able to make a call.
	tap := b.newTab(page+"tap", true)
	tap.see(".feed", `"ID":`)
	tap.screenshot("tap")
	b.choose("[aria-label=Context]", "")
	b.fill("[name=search]", "step")
	appendLines("step", 1)
	b.await(".feed samp", "the first step", func(text string) bool { return strings.HasPrefix(text, "step") })
	var others []*browser
	for range 6 {
		other := b.newTab(page+"logs?search=step", true)
		other.see(".feed", "step")
		others = append(others, other)
	}
	if !eval[bool](b, "import('./lib/api.js').then(api => api.call('Nimbus/List')).then(() => true)") {
		t.Error("a call has failed beside eight streams")
	}
	for _, other := range others {
		other.do("Page.close", nil)
	}

	cli := user{t: t, nimbus: d.standby.addr}.follow("logs", "noisy", "-f", "--search", "step")
	cli.until("the first step", saying("step 3002"))
	appendLines("step", 1)
	cli.until("a step that it has followed", saying("step 3003"))
	b.see(".feed", "step 3003")
	d.standby.stop(syscall.SIGTERM)
	b.see(".tab [role=alert]", "Reconnecting")
	b.screenshot("logs-reconnecting")
	tap.see(".tab [role=alert]", "Reconnecting")
	last := tap.text(".feed > :last-child")
	appendLines("step", 1)
	must(0, os.Rename(path, path+".1"))
	appendLines("step", 1)
	d.standby = d.council.start("n2", "nimbus", "--web", d.standbyAt, patient)
	b.see(".feed", "step 3005")
	appendLines("step", 1)
	if got := b.see(".feed samp", "step 3006"); got != "step 3002\nstep 3003\nstep 3004\nstep 3005\nstep 3006" {
		t.Errorf("across the restart, the lines are:\n%s", got)
	}
	for step := 3004; step <= written; step++ {
		if !cli.lines.Scan() || cli.lines.Text() != fmt.Sprint("[0] step ", step) {
			t.Fatalf("in place of step %d, the CLI has printed %q", step, cli.lines.Text())
		}
	}
	tap.await(".feed > :last-child", "a new tuple", func(text string) bool { return text != last })

	u.ok("kill", "noisy")
	tap.see("main", "does not run noisy")
	u.submit("noisy", "flow")
	tap.see(".feed samp", "1")
	u.ok("kill", "noisy")
}
