//go:build services

package main

// The cluster changes while a dialog is open, and the dialog must still act only on what it has named.

import (
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/view"
)

func acknowledgesOnlyWhatItNames(o onlooker) {
	failUpgrade := func() {
		o.run("upgrade", o.name, "--env", "BROKEN="+strings.Repeat("the meters cannot be reached; ", 30), "--", "plain")
	}
	o.start(1, "plain")
	failUpgrade()
	o.order("lose", "")
	o.see(".diagnosis", "revision 2 failed")
	o.see(".diagnosis", "has lost 1,200")
	o.click("[name=acknowledge]")
	mustSay(o.t, o.see("dialog", "revision 2 failed"), "has lost 1,200")

	o.order("lose", "")
	o.see(".diagnosis", "has lost 2,400")
	failUpgrade()
	o.see(".diagnosis", "revision 3 failed")
	o.click("dialog [type=submit]")
	mustSay(o.t, o.see(".reports", "they remain unacknowledged"), "has lost 1,200", "revision 2 failed")
	mustSay(o.t, o.see(".diagnosis", "has lost 1,200"), "revision 3 failed")
	o.screenshot("acknowledged-in-part")

	// A long error is cut with an ellipsis, until it has the focus.
	o.resize(phoneWidth)
	if !eval[bool](o.browser, `(error => {
		const cut = getComputedStyle(error).webkitLineClamp === '3', height = error.clientHeight;
		error.focus();
		return cut && error.clientHeight > height;
	})([...document.querySelectorAll('.finding > div > samp')].find(e => e.textContent.includes('cannot be reached; the')))`) {
		o.t.Error("a long error is not cut, or cannot be opened")
	}
	o.resize(desktopWidth)

	o.confirmed("[name=acknowledge]")
	o.see(".reports .good", "revision 3 failed")
	o.lacks("[name=acknowledge]")
}

func callsOffOnlyATrial(o onlooker) {
	o.start(1, "plain")
	o.order("held", "")
	o.ok("upgrade", o.name, "--detach", "--watch", "1s", "--env", "NOTE=second", "--", "plain")
	o.see("[name=rollback]", "Call off the trial")
	o.click("[name=rollback]")
	o.see("dialog", "Call off revision 2")
	o.cancel("held")
	o.see("[name=rollback]", "Roll back")
	o.click("dialog [type=submit]")
	o.see("dialog [role=alert], .reports", "the trial has ended, and revision 2 is current, so nothing was called off")
	o.screenshot("call-off-refused")
	if s := o.status(o.name); s.Revision != 2 {
		o.t.Errorf("it is now:\n%s", s.Table())
	}

	// To go back to a copy of what runs begins no trial, and the page does not say that it has.
	o.click("dialog [type=button]")
	o.ok("rollback", o.name, "--watch", "0")
	o.see(".head .summary", "revision 3")
	o.see("[name=rollback]", "Roll back")
	o.click("[name=rollback]")
	o.see("dialog", "replaces revision 3")
	o.choose("[name=to]", "1")
	o.click("dialog [type=submit]")
	o.see(".reports", "Revision 1 is the same as revision 3, which is current, so nothing was changed")
}

func (d *desk) testLateKill(t *testing.T) {
	u, b := d.open(t, "#/twice")
	u.submit("twice", "flow")
	b.click("[name=kill]")
	b.do("Network.enable", nil)
	b.do("Network.setBlockedURLs", args{"urls": []string{"*/Nimbus/Status"}})
	u.ok("kill", "twice")
	u.submit("twice", "flow")
	b.click("dialog [type=submit]")
	b.see("dialog [role=alert]", "submitted again, so nothing was killed")
	b.screenshot("kill-refused")
	u.await("twice", "it runs on", func(s view.Status) bool { return s.State == "active" })
	u.ok("kill", "twice")
}
