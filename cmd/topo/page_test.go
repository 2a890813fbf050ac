//go:build services

package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/view"
)

func TestPageInChromium(t *testing.T) {
	t.Parallel()
	_, u, web := startDevWithPage(t, "--label", "rack=<b>7</b>")
	b := openBrowser(t, web)
	u.submit("shop", "shop", "--workers", "2")
	u.await("shop", "the tenth order is refused", func(s view.Status) bool { return s.Components[1].DeadLettered > 0 })

	b.see("tbody", "rack=<b>7</b>")
	b.click(`.card[href="#/shop"]`)
	b.see(".node .name", "orders\nsort\nleft\nright")
	b.await(".rate text:not(.stream)", "three rates", regexp.MustCompile(`^([\d.]*[1-9][\d.]*/s\n?){3}$`).MatchString)
	b.await(".finding strong", "a diagnosis", func(text string) bool { return text != "" })
	b.see(".chart figcaption", "Time busy")
	if !eval[bool](b, `(x => x('orders') < x('sort') && x('sort') < x('left') && x('left') === x('right'))(
		name => document.querySelector('[data-component=' + name + '] .frame').getBoundingClientRect().x)`) {
		t.Error("the graph does not run from left to right")
	}

	const acked = "tr.group td:nth-child(11)"
	b.click("[data-component=sort] .name")
	b.see("tr.member th", "task 0\ntask 1")
	b.see("tr.group code", "refusals=1")
	before := b.text(acked)
	b.await(acked, "another count than "+before, func(text string) bool { return text != before })

	// Of this spout's 7 failures a second, 5 are only the echo of a bolt's.
	if got := eval[float64](b, `import('./lib/model.js').then(model => model.failuresOf({load: {failure_rate: 7}, tasks: [{
		load: {}, report: {recent: {failures: {downstream: '25', timeout: '10'}, times: {busy: 1, idle: 4, blocked: 0, full: 0}}},
	}]}))`); got != 2 {
		t.Errorf("the page counts %v failures a second, want 2", got)
	}

	const rounded = "1 ms, 999 µs, 1 s, 1 MiB"
	if got := eval[string](b, `import('./lib/format.js').then(({seconds, bytes}) =>
		[seconds(0.0009997), seconds(0.000999), seconds(0.9996), bytes(1048570)].join(', '))`); got != rounded {
		t.Errorf("figures just under a unit read %q, want %q", got, rounded)
	}

	const markup = `<script>window.ran=1</script><img src=x onerror=`
	b.click(`.rate[href*="sort%2FOdd"] rect`)
	mustSay(t, b.see(".feed samp", markup), `"ID":11529215046068`, `\u001b[2J\u202e`)
	for _, tab := range []string{"tap", "errors", "logs", "letters"} {
		b.openTab(tab)
		mustBeTame(t, b.see(".tab samp", markup))
		if eval[bool](b, `'ran' in window || !!document.querySelector('main script, main img')`) {
			t.Errorf("the tab %s has taken a tuple for markup", tab)
		}
	}

	act := func(button string) {
		t.Helper()
		b.click(button)
		b.click("dialog [type=submit]")
		b.await("dialog", "nothing", func(text string) bool { return text == "" })
	}
	act(".entries button:last-child")
	b.see(".reports", "purged 1 dead letter")

	act("[name=deactivate]")
	b.see(".head .pill", "inactive")
	if u.status("shop").State != "inactive" {
		t.Error("the page has not deactivated it")
	}
	act("[name=activate]")
	b.await(".head .pill", "active", func(text string) bool { return text == "active" })

	b.click("[name=rebalance]")
	eval[string](b, `document.querySelector('[name="tasks/sort"]').value = '3'`)
	b.click("dialog [type=submit]")
	b.see("[data-component=sort]", "×3")
	u.await("shop", "the new workers run", func(s view.Status) bool { return s.WorkersRunning == 2 && s.Switch == nil })

	act("[name=kill]")
	b.see("main", "does not run shop now")
	if left := decode[view.List](u, "list"); len(left) > 0 || len(b.complaints()) > 0 {
		t.Errorf("still running: %v; the browser complains of:\n%s", left, strings.Join(b.complaints(), "\n"))
	}
}
