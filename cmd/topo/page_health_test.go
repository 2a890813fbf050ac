//go:build services

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
)

var buildFaulty = sync.OnceValues(func() (string, error) {
	path := filepath.Join(buildDir, "faulty")
	return path, testserver.Build(path, "-ldflags=-s", "./testdata/faulty")
})

// onlooker is a user with a topology of the program faulty, and a tab that shows its page.
type onlooker struct {
	user
	*browser
	t            *testing.T
	name, orders string
}

func newOnlooker(t *testing.T, c *chromium, nimbus, web, name string) onlooker {
	u := user{t: t, nimbus: nimbus, env: []string{"TOPO_TIMEOUT=" + patience.String()}}
	o := onlooker{u, c.open(t, web+"/#/"+name), t, name, t.TempDir()}
	t.Cleanup(func() {
		if complaints := o.complaints(); len(complaints) > 0 {
			t.Errorf("the browser complains of:\n%s", strings.Join(complaints, "\n"))
		}
	})
	return o
}

// submitting lets one onlooker submit at a time. A dozen uploads at once can starve etcd, which shares their process and
// their disk, for longer than nimbus waits for it.
var submitting sync.Mutex

// start submits the topology with the program's arguments.
func (o onlooker) start(workers int, arguments ...string) {
	o.t.Helper()
	submitting.Lock()
	defer submitting.Unlock()
	o.ok(slices.Concat([]string{
		"submit", must(buildFaulty()), "--name", o.name, "--workers", fmt.Sprint(workers), "--env", "ORDERS=" + o.orders, "--",
	}, arguments)...)
}

func (o onlooker) order(name, text string) { write(o.t, filepath.Join(o.orders, name), text) }
func (o onlooker) cancel(name string)      { must(0, os.Remove(filepath.Join(o.orders, name))) }
func (o onlooker) card() string            { return fmt.Sprintf(`.card[href="#/%s"]`, o.name) }

func mustNotSay(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Errorf("%q is in:\n%s", phrase, text)
		}
	}
}

func tileOf(label string) string { return fmt.Sprintf("[data-label=%q]", label) }

// TestPageShowsFaults runs its topologies side by side, whatever -parallel says, since each mostly waits for a fault to
// last long enough to be one.
func TestPageShowsFaults(t *testing.T) {
	t.Parallel()
	must(buildFaulty())
	_, u, web := startDevWithPage(t)
	c := startChromium(t)
	var all sync.WaitGroup
	defer all.Wait()
	for name, test := range map[string]func(onlooker){
		"two-deaths":    showsEachDeath,
		"crash-loop":    showsACrashLoopBetweenDeaths,
		"clock-stopped": showsEventTimeThatStands,
		"clock-behind":  showsAPartitionThatStaysBehind,
		"clock-ahead":   showsThatAllIsLate,
		"kafka-lag":     showsAKafkaPartitionThatLags,
		"upgrades":      showsRevisionsAndTheirTrials,
		"outage":        showsUncommittedWorkAndCatchingUp,
		"frozen-worker": showsAFrozenWorkerAndLostRecords,
		"long-names":    keepsNamesAndViewsApart,
		"long-chain":    showsAllOfALongChain,
		"acknowledge":   acknowledgesOnlyWhatItNames,
		"call-off":      callsOffOnlyATrial,
	} {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				o := newOnlooker(t, c, u.nimbus, web, name)
				defer o.run("kill", name)
				test(o)
			})
		})
	}
}

func showsEachDeath(o onlooker) {
	o.has("main")
	eval[any](o.browser, `Date.now = (real => () => real() + 9 * 3600e3)(Date.now)`) // the visitor's clock is hours ahead
	o.start(2, "plain")
	o.openTab("errors")
	tasks := o.status(o.name).Components[1].Tasks
	for i, cause := range []string{"the first cause", "another cause"} {
		o.order(fmt.Sprint("panic-", i), cause)
		entry := o.see(".entries > li:has(details)", "panic: "+cause)
		mustSay(o.t, entry, fmt.Sprintf("worker[%d]exit status 2", tasks[i].Worker))
	}
	outputs := eval[[]string](o.browser, `[...document.querySelectorAll('.entries details samp')].map(e => e.textContent)`)
	if len(outputs) != 2 || !strings.Contains(outputs[0], "another cause") || !strings.Contains(outputs[1], "the first cause") {
		o.t.Errorf("want each death's own output, the latest first: got %q", outputs)
	}
	o.matches(".entries time", `^\d+ (s|min) ago, at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC`)
	o.screenshot("errors")
}

func showsACrashLoopBetweenDeaths(o onlooker) {
	o.start(1, "crashing")
	o.order("fuse", "")
	o.openTab("tasks")
	o.see(".finding:first-child", "Crash loop")
	badges := o.record(".health")
	o.see(".head .summary", "1 of 1 worker") // it is up again
	o.see("[data-worker] .pill", "crash loop")
	o.screenshot("crash-loop")
	o.matches(".finding:first-child", `(?s)died ([3-9]|\d\d) times.*the fuse has blown`)
	mustNotSay(o.t, badges(), "Healthy")
	o.visit("#/?find=" + o.name)
	o.see(o.card(), "Crash loop")
	o.see(o.card()+" .health", "Unhealthy")
}

func showsEventTimeThatStands(o onlooker) {
	o.start(1, "stopped")
	o.openTab("time")
	o.matches("[data-name=count]", `2024-05-01 12:00:0[67] UTC.*partition "(north|south)" of meters\[0\]`)
	o.see(".finding:first-child", "the event time of count has stood at 2024-05-01")
	o.see(".head .health", "Unhealthy")
	o.has(tileOf("Event time") + ".fault")
}

func showsAPartitionThatStaysBehind(o onlooker) {
	o.start(1, "behind")
	o.click(tileOf("Event time"))
	o.matches("[data-name=count]", `2021-05-01 12:.* UTC[23] years.*partition "south" of meters\[0\]`)
	o.matches(".finding:first-child", `Stalled event time.*partition "south"`)
	o.see(".head .health", "Unhealthy")
	o.screenshot("event-time")
}

func showsThatAllIsLate(o onlooker) {
	o.start(1, "ahead")
	o.openTab("time")
	o.see("[data-name=count]", "2024-05-01 12:50:")
	o.see(".finding", "every value is late for count")
	o.see(".head .health", "Unhealthy")
	o.matches("[data-name=count] .number.fault", `^[1-9]`)
}

// One partition has a backlog that takes an hour to read, and the other only a few records of today.
func showsAKafkaPartitionThatLags(o onlooker) {
	topic := testserver.NewTopic(o.t, 2)
	var records []*kgo.Record
	for range 10 {
		records = append(records, &kgo.Record{Partition: 0, Timestamp: time.Now()})
	}
	for i := range 100_000 {
		records = append(records, &kgo.Record{Partition: 1, Timestamp: time.Date(2025, 2, 3, 4, 5, 6, i*1e6, time.UTC)})
	}
	must(0, topic.Send(records...))
	o.start(1, "kafka", testserver.KafkaAddr, topic.Name)
	o.openTab("time")
	lagging := topic.Name + `\W(partition )?1\b`
	o.matches("[data-name=count]", `2025-02-03 04:05:.*`+lagging)
	o.matches(tileOf("Lag")+" strong", `^(9\d\.?\d?|100)k$`)
	o.matches(".finding", lagging)
	o.matches(".head .health", "Degraded|Unhealthy")
	o.screenshot("kafka")
}

func showsRevisionsAndTheirTrials(o onlooker) {
	upgrade := func(note, mode string, flags ...string) {
		o.t.Helper()
		o.ok(slices.Concat([]string{"upgrade", o.name, "--detach", "--env", "NOTE=" + note}, flags, []string{"--", mode})...)
	}
	o.start(1, "plain")
	o.openTab("revisions")
	o.see(`[data-revision="1"]`, "runs now")

	upgrade("crashes", "crashing", "--watch", "1h")
	o.see(`[data-revision="2"] .pill`, "on trial")
	o.see(".head .release", "revision 2 on trial")
	o.see(`[data-revision="2"] [aria-current]`, "It is watched")
	mustNotSay(o.t, o.text(".head .health"), "Healthy")
	o.screenshot("trial")

	o.order("fuse", "")
	o.see(`[data-revision="2"] .pill`, "undone")
	o.see(`[data-revision="2"] details[open]`, "the fuse has blown")
	o.matches(`[data-revision="2"] > .error`, `\w`)
	o.see(`[data-revision="1"]`, "runs now")
	o.see(".finding", "revision 2 failed and was undone")
	o.matches(".head .health", "Degraded|Unhealthy")
	o.screenshot("undone")
	o.openTab("errors")
	o.matches(".entries", `(?s)undonerevision 2.*the fuse has blown`)

	o.openTab("revisions")
	upgrade("works", "plain", "--watch", "1s")
	o.see(`[data-revision="3"] .pill`, "accepted")
	o.lacks(".head .release")

	o.order("quiet", "")
	upgrade("sees nothing", "plain", "--watch", "1s")
	o.see(`[data-revision="4"] .pill`, "not proven")
	o.see(".head .release", "revision 4 not proven")
	o.screenshot("revisions")
}

func showsUncommittedWorkAndCatchingUp(o onlooker) {
	o.start(1, "state")
	o.openTab("checkpoints")
	o.matches(tileOf("Last checkpoint"), `\d s ago`)

	o.order("outage", "")
	o.see(".finding", "the archive is closed")
	o.matches(".tab .notice", `a checkpoint has waited .* for store`)
	o.matches(tileOf("Uncommitted")+":is(.limit, .fault) strong", `^[1-9]`)
	o.matches(tileOf("Last checkpoint")+" strong", `^(\d{2,} s|\d+ min) ago`)
	o.matches(".facts", `Last checkpoint\S+ \S+ UTC`)
	mustNotSay(o.t, o.text(".tiles"), "acked", "nothing waits")
	o.screenshot("checkpoints")

	o.cancel("outage")
	mustNotSay(o.t, o.see(".diagnosis", "Catching up"), "more tasks")
	o.screenshot("catching-up")
}

func showsAFrozenWorkerAndLostRecords(o onlooker) {
	o.start(2, "plain")
	o.openTab("tasks")
	o.see(".head .health", "Healthy")
	o.see(".head .summary", "2 of 2 workers")
	overview := o.newTab(eval[string](o.browser, "location.origin")+"/#/?find=FROZEN", true)
	overview.matches(".card h3", "^"+o.name+"$")

	frozen := o.status(o.name).Workers[1]
	signalWorker(o.t, frozen, syscall.SIGSTOP)
	defer syscall.Kill(int(frozen.PID), syscall.SIGCONT) //nolint:errcheck // it may have been replaced
	o.see(`[data-worker="1"] .pill.fault`, "not answering")
	o.see(".finding", "worker 1, on")
	o.see(".head .summary", "1 of 2 workers")
	o.see("[data-component=store] .calm", "1 silent")
	o.screenshot("frozen-worker")
	overview.matches(o.card(), `Unhealthy.*1 of 2 workers`)
	signalWorker(o.t, frozen, syscall.SIGCONT)
	o.see(`[data-worker="1"] .pill.good`, "running")

	o.order("lose", "")
	o.see(tileOf("Lost records")+".fault", "1,200")
	o.see(".head .health", "Unhealthy")
	o.openTab("errors")
	o.see(".entries", "Lost records: 1,200")
	o.screenshot("lost-records")
	overview.fill("[name=find]", "")
	overview.click(".choice [data-value=unhealthy]")
	overview.see(o.card(), "Lost data")
	overview.lacks(".card:not(.fault)")
	overview.click(`.choice [data-value=""]`)
	overview.screenshot("overview")

	o.click("[name=acknowledge]")
	o.see("dialog", "has lost 1,200")
	o.click("dialog [type=submit]")
	o.see(tileOf("Lost records")+":not(.fault)", "1,200")
	o.lacks("[name=acknowledge]")
}

// chartedTime returns how far back the samples go, when the range is five minutes.
func (b *browser) chartedTime() time.Duration {
	b.t.Helper()
	share := eval[float64](b, `1 - parseFloat(document.querySelector('.strip i').style.left) / 100`)
	return time.Duration(share * float64(5*time.Minute))
}

func (o onlooker) showsTheWholeGraph() {
	o.t.Helper()
	if !eval[bool](o.browser, `(e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight &&
		e.querySelector('svg').getScreenCTM().a >= 0.79)(document.querySelector('.graph .scroll'))`) {
		o.t.Error("a part of the graph is out of sight, or its text is tiny")
	}
}

func showsAllOfALongChain(o onlooker) {
	o.start(1, "long")
	o.has(".chart")
	o.screenshot("long-chain")
	o.showsTheWholeGraph()
	colours := eval[int](o.browser, `new Set([...document.querySelectorAll('.legend i')].map(
		e => getComputedStyle(e).backgroundColor)).size`)
	if colours != 19 {
		o.t.Errorf("19 components have %d colours", colours)
	}
}

func keepsNamesAndViewsApart(o onlooker) {
	const chosen = "convert-the-readings-of-district-07-into-kilowatt-hours"
	o.start(1, "wide")
	o.has(".chart")
	names := strings.Split(o.text(".node .name"), "\n")
	if len(slices.Compact(slices.Sorted(slices.Values(names)))) != 17 {
		o.t.Errorf("the graph does not tell its components apart: %q", names)
	}
	if !eval[bool](o.browser, `[...document.querySelectorAll('.node')].every(node => {
		const name = node.querySelector('.name').getBBox();
		return name.x + name.width < node.querySelector('.small').getBBox().x;
	})`) {
		o.t.Error("a name does not fit its box")
	}

	o.click("[name=graph]")
	o.see("[name=graph]", "Show less")
	o.showsTheWholeGraph()
	o.click("[name=graph]")

	// The range and the chosen component outlast a change of tab and a reload.
	o.click(`.choice [data-value="1h"]`)
	o.click("[data-component=" + chosen + "] .name")
	o.matches("tr.group th", "^"+chosen+"$")
	o.reload()
	o.matches("tr.group th", "^"+chosen+"$")
	o.openTab("charts")
	o.matches("[aria-pressed=true]", "^"+chosen+"\n1 hour$")
	o.matches(".axis", "UTC")
	o.screenshot("long-names")

	o.resize(phoneWidth)
	if !eval[bool](o.browser, `[document.body, ...document.querySelectorAll('.tabs, .tabs a')].every(e =>
		e.scrollWidth <= innerWidth && e.getBoundingClientRect().right <= innerWidth)`) {
		o.t.Error("on a phone, the page or a tab is wider than the screen")
	}
	o.resize(desktopWidth)

	// The page is kept from seeing that the name was free, as a hidden tab is. Its charts must still start afresh.
	o.click(`.choice [data-value="5m"]`)
	eventually(o.t, "the charts have 20 seconds of this submission", func() bool { return o.chartedTime() > 20*time.Second })
	o.setOffline(true)
	o.see(".head .health", "Stale")
	o.ok("kill", o.name)
	resubmitted := time.Now()
	o.start(1, "plain")
	o.setOffline(false)
	o.matches(".legend", "^metersstore$")
	o.has(".strip i")
	if shown := o.chartedTime(); shown > time.Since(resubmitted)+8*time.Second {
		o.t.Errorf("the charts go back %v, to before this submission", shown)
	}

	o.ok("kill", o.name)
	o.visit("#/?find=" + o.name)
	o.click(".empty a")
	o.see("main", "does not run "+o.name+" now")
	o.has("[aria-current][data-tab=letters]")
	o.screenshot("killed")
}
