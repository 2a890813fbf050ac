//go:build services

package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/view"
)

// refuser is a "picky" probe on a cluster.
type refuser struct {
	user
	name string
}

func submitRefuser(u user, name string) refuser {
	u.t.Helper()
	u.dir = u.t.TempDir()
	u.ok("submit", probe(u.t), "--name", name, "--", "picky", u.dir)
	return refuser{u, name}
}

// refuse feeds it lines, and waits until they are dead letters.
func (r refuser) refuse(lines ...string) {
	r.t.Helper()
	want := len(r.letters()) + len(lines)
	must(0, os.Rename(write(r.t, filepath.Join(r.dir, "next"), strings.Join(lines, "\n")), filepath.Join(r.dir, "input")))
	eventually(r.t, "the lines are dead letters", func() bool { return len(r.letters()) == want })
}

func (r refuser) letters(flags ...string) []view.LetterSummary {
	r.t.Helper()
	return decode[[]view.LetterSummary](r.user, append([]string{"dead-letters", r.name, "list"}, flags...)...)
}

func numberedLines(word string, n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf("%s-%d", word, i))
	}
	return lines
}

func (d *desk) testLetters(t *testing.T) {
	u, b := d.open(t, "#/")
	r := submitRefuser(u, "fruit")
	r.refuse(append(numberedLines("apple", 120), numberedLines("pear", 30)...)...)
	b.visit("#/fruit/letters")
	b.see(".tally", "The oldest 100 of 150")
	b.screenshot("letters")

	// The button is pressed before the list can follow the filter, and more letters match before it is confirmed.
	eval[bool](b, `(field => {
		field.value = 'pear';
		field.dispatchEvent(new Event('input'));
		document.querySelector('[name=delete-all]').click();
		return true;
	})(document.querySelector('[name=reason]'))`)
	mustSay(t, b.see("dialog", "Delete 30 dead letters of fruit?"), `the error contains "pear"`)
	b.screenshot("letters-delete")
	r.refuse("pear-late")
	b.click("dialog [type=submit]")
	b.reported("good", "purged 30 dead letters")
	if all, pears := r.letters(), r.letters("--reason", "pear"); len(all) != 121 || len(pears) != 1 || pears[0].Preview != `"pear-late"` {
		t.Errorf("%d letters are left, with the pears %v", len(all), pears)
	}
	b.reload()
	b.see(".tally", "1 dead letter")
	b.fill("[name=reason]", "")
	b.see(".tally", "of 121")

	large, binary := "large "+strings.Repeat("é", 300_000)+" end", "binary \xff\x00\xfe"
	r.refuse(large, binary)
	letter := r.letters("--reason", "binary")[0]
	b.fill("[name=reason]", "binary")
	b.see(".tally", "1 dead letter")
	b.click("[name=open]")
	mustSay(t, b.see(".letter", base64.StdEncoding.EncodeToString([]byte(binary))), letter.ID, letter.Host, "lines/default")
	b.screenshot("letter")
	b.fill("[name=reason]", "large")
	b.see(".entries .error", "large")
	b.click("[name=open]")
	b.has("[name=more]")
	b.screenshot("letter-large")
	b.click("[name=more]")
	if got := b.see(".letter .value", " end"); got != `"`+large+`"` {
		t.Errorf("a value of %d bytes is shown as %d", len(large), len(got))
	}

	downloads := t.TempDir()
	must(b.chromium.send("", "Browser.setDownloadBehavior", args{"behavior": "allow", "downloadPath": downloads, "browserContextId": b.profile}))
	b.click("[name=download]")
	saved := filepath.Join(downloads, "fruit-"+r.letters("--reason", "large")[0].ID+".json")
	eventually(t, "the value is saved whole", func() bool {
		data, _ := os.ReadFile(saved)
		return string(data) == `"`+large+`"`
	})

	b.setOffline(true)
	b.click("[name=refresh]")
	if text := b.see(".tab", "cannot be read: nimbus does not answer"); strings.Contains(text, "No dead letter") {
		t.Errorf("without a network, the tab says %q", text)
	}
	b.screenshot("letters-offline")
	b.setOffline(false)
	b.see(".tally", "1 dead letter")
	b.lacks(".tab [role=alert]")

	u.ok("kill", "fruit")
	b.see("main", "does not run fruit")
	b.click("[name=open]")
	b.see(".letter .value", "large é")
	b.screenshot("letters-killed")
	b.confirmed("[name=delete]")
	b.reported("good", "purged 1 dead letter")
}

func (d *desk) testReplay(t *testing.T) {
	u, b := d.open(t, "#/")
	r := submitRefuser(u, "again")
	r.refuse(numberedLines("plum", 12)...)
	b.visit("#/again/letters")

	b.confirmed(".entries li:last-child [name=replay]")
	mustNotSay(t, b.reported("limit", "replayed 1 dead letter: 1 failed again"), "`list`")

	u.ok("deactivate", "again")
	b.confirmed("[name=replay-all]")
	b.reported("limit", "12 dead letters queued for the next run: again is inactive")

	// The worker claims the letters, and cannot finish them.
	stuck := write(t, filepath.Join(r.dir, "stuck"), "")
	write(t, filepath.Join(r.dir, "fixed"), "")
	u.ok("activate", "again")
	b.see(".diagnosis", "the judge is out")
	b.confirmed("[name=delete-all]")
	b.see(".reports .fault", "12 dead letters not purged: a worker has claimed them")
	b.confirmed("[name=replay-all]")
	b.see(".reports .calm", "replayed 0 of 12 dead letters")
	b.screenshot("letters-replaying")

	b.visit("#/")
	must(0, os.Remove(stuck))
	b.reported("good", "replayed 12 dead letters: 12 succeeded")
	u.ok("kill", "again")
}

func (d *desk) testQueue(t *testing.T) {
	u, b := d.open(t, "#/")
	r := submitRefuser(u, "paused")
	r.refuse(numberedLines("fig", 6)...)
	u.ok("deactivate", "paused")
	b.visit("#/paused/letters")
	const stored = ".entries li:not(:has(.pill))"
	for i := range 5 {
		id, _, _ := strings.Cut(b.matches(stored+" code", `\w`), "\n")
		b.confirmed(stored + " [name=replay]")
		b.see(".reports .limit", "Replay dead letter "+id+" of paused")
		b.matches(".entries .pill", fmt.Sprintf(`^(queued\n?){%d}$`, i+1))
	}
	b.see(".reports .limit", "paused is inactive")
	b.screenshot("many-notices")
	if !eval[bool](b, `document.querySelector('.reports').offsetHeight <= innerHeight / 3`) {
		t.Error("the notices cover more than a third of the window")
	}

	write(t, filepath.Join(r.dir, "fixed"), "")
	u.ok("activate", "paused")
	b.matches(".tally", "^1 dead letter$")
	b.lacks(".entries .pill")
	b.lacks(".reports .limit")
	mustNotSay(t, b.see(".reports", "None is queued any longer"), "inactive")
	b.screenshot("queue-emptied")
	b.click("[name=dismiss-all]")
	b.lacks(".reports .notice")
	u.ok("kill", "paused")
}
