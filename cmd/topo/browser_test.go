//go:build services

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/cmd/topo/internal/devcluster"
)

// startDevWithPage starts a topo dev, and also returns the URL of its page.
func startDevWithPage(t *testing.T, flags ...string) (*daemon, user, string) {
	t.Helper()
	var at devcluster.Addresses
	dev := launch(t, append([]string{"dev", "--dir", t.TempDir(), "--listen", "127.0.0.1:0", "-o", "json"}, flags...)...)
	select {
	case line := <-dev.ready:
		must(0, json.Unmarshal([]byte(line), &at))
	case <-time.After(patience):
		t.Fatal("topo dev did not become ready")
	}
	return dev, user{t: t, nimbus: at.Nimbus}, at.Web
}

// browser is one tab of a Chromium. It belongs to one test.
type browser struct {
	t                *testing.T
	chromium         *chromium
	profile, session string
}

// openBrowser starts a Chromium with one tab.
func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	return startChromium(t).open(t, url)
}

// open returns a visible tab that shares no connections or storage with any other, so parallel tests can each have one.
func (c *chromium) open(t *testing.T, url string) *browser {
	t.Helper()
	root := &browser{t: t, chromium: c}
	var made struct{ BrowserContextID string }
	root.call("Target.createBrowserContext", nil, &made)
	root.profile = made.BrowserContextID
	t.Cleanup(func() { root.do("Target.disposeBrowserContext", args{"browserContextId": root.profile}) })
	return root.newTab(url, true)
}

// newTab opens a tab that shares b's connections and storage. Unless it has a window of its own, it hides another tab.
func (b *browser) newTab(url string, ownWindow bool) *browser {
	b.t.Helper()
	tab := &browser{t: b.t, chromium: b.chromium, profile: b.profile}
	var made struct{ TargetID, SessionID string }
	tab.call("Target.createTarget", args{"url": "about:blank", "browserContextId": b.profile, "newWindow": ownWindow}, &made)
	tab.call("Target.attachToTarget", args{"targetId": made.TargetID, "flatten": true}, &made)
	tab.session = made.SessionID
	tab.do("Runtime.enable", nil)
	tab.do("Log.enable", nil)
	tab.resize(desktopWidth)
	tab.do("Page.navigate", args{"url": url})
	return tab
}

type args map[string]any

// call sends a command of the DevTools protocol, and decodes its result.
func (b *browser) call(method string, params args, result any) {
	b.t.Helper()
	reply, err := b.chromium.send(b.session, method, params)
	if err == nil {
		err = json.Unmarshal(reply, result)
	}
	if err != nil {
		b.t.Fatalf("%s: %v", method, err)
	}
}

// do is call for a command whose result is not needed.
func (b *browser) do(method string, params args) {
	b.t.Helper()
	b.call(method, params, new(any))
}

// complaints returns the page's uncaught exceptions, and what its content security policy has blocked.
func (b *browser) complaints() []string { return b.chromium.complaintsOf(b.session) }

// eval returns the value of a JavaScript expression, or T's zero if it has none or throws.
func eval[T any](b *browser, format string, a ...any) T {
	b.t.Helper()
	var reply struct{ Result struct{ Value T } }
	b.call("Runtime.evaluate", args{"expression": fmt.Sprintf(format, a...), "returnByValue": true, "awaitPromise": true}, &reply)
	return reply.Result.Value
}

// text returns what the elements that match a selector say, with a line for each.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return eval[string](b, "[...document.querySelectorAll(%q)].map(e => e.textContent).join('\\n')", selector)
}

// await returns the first text of the selector for which ok is true.
func (b *browser) await(selector, what string, ok func(string) bool) (text string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if text = b.text(selector); ok(text) {
			return text
		}
		if time.Now().After(deadline) || len(b.complaints()) > 0 {
			b.t.Fatalf("gave up waiting until %s shows %s: it shows %q\n%s", selector, what, text, b.complaints())
		}
	}
}

func (b *browser) see(selector, phrase string) string {
	b.t.Helper()
	return b.await(selector, phrase, saying(phrase))
}

// matches waits until the selector's text matches a regular expression.
func (b *browser) matches(selector, pattern string) string {
	b.t.Helper()
	return b.await(selector, pattern, regexp.MustCompile(pattern).MatchString)
}

// record returns a function that gives every text that the selector has had since this call, however briefly.
func (b *browser) record(selector string) func() string {
	b.t.Helper()
	eval[bool](b, `{
		const texts = (window.recorded ??= {})[%[1]q] = new Set();
		const note = () => document.querySelectorAll(%[1]q).forEach(e => texts.add(e.textContent));
		new MutationObserver(note).observe(document.body, {subtree: true, childList: true, characterData: true});
		note();
	}`, selector)
	return func() string { return eval[string](b, `[...recorded[%q]].join('\n')`, selector) }
}

// click waits until a link or a button, or a part of one, is enabled and not covered, and clicks on it.
func (b *browser) click(selector string) {
	b.t.Helper()
	// The page draws what the last click has changed in its next frame. Until then its links are out of date.
	eval[bool](b, "document.hidden || new Promise(drawn => requestAnimationFrame(() => drawn(true)))")
	eventually(b.t, selector+" can be clicked", func() bool {
		return eval[bool](b, `(e => {
			e.scrollIntoView({block: 'center'});
			const {x, y, width, height} = e.getBoundingClientRect(), hit = document.elementFromPoint(x + width / 2, y + height / 2);
			if (e.disabled || !e.closest('a, button').contains(hit)) return false;
			hit.dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true}));
			return true;
		})(document.querySelector(%q))`, selector)
	})
}

// has waits until an element matches the selector.
func (b *browser) has(selector string) {
	b.t.Helper()
	b.await("main", "an element "+selector, func(string) bool { return eval[bool](b, "!!document.querySelector(%q)", selector) })
}

// lacks waits until no element matches the selector.
func (b *browser) lacks(selector string) {
	b.t.Helper()
	b.await("main", "no element "+selector, func(string) bool { return eval[bool](b, "!document.querySelector(%q)", selector) })
}

// openTab goes to one of a topology's tabs, and waits until that is shown.
func (b *browser) openTab(id string) {
	b.t.Helper()
	b.click("[data-tab=" + id + "]")
	b.has("[aria-current][data-tab=" + id + "]")
}

// visit goes to another view of the page, such as "#/shop/tasks".
func (b *browser) visit(hash string) {
	b.t.Helper()
	b.has("main")
	eval[string](b, "location.hash = %q", hash)
}

// reload returns when the page has been loaded anew.
func (b *browser) reload() {
	b.t.Helper()
	eval[bool](b, "document.querySelector('main').dataset.old = true, true")
	b.do("Page.reload", nil)
	b.has("main:not([data-old])")
}

// fill types text in place of a field's content, and presses no Enter. Empty text clears the field.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.has(selector)
	eval[bool](b, "(e => (e.focus(), e.select(), true))(document.querySelector(%q))", selector)
	if text == "" {
		eval[bool](b, "document.execCommand('delete')")
		return
	}
	b.do("Input.insertText", args{"text": text})
}

// choose picks the option of a select that has the value.
func (b *browser) choose(selector, value string) {
	b.t.Helper()
	b.has(fmt.Sprintf("%s option[value=%q]", selector, value))
	eval[bool](b, "(e => (e.value = %q, e.dispatchEvent(new Event('change', {bubbles: true}))))(document.querySelector(%q))", value, selector)
}

// setOffline cuts the tab's network, or restores it.
func (b *browser) setOffline(offline bool) {
	b.t.Helper()
	b.do("Network.enable", nil)
	b.do("Network.emulateNetworkConditions", args{"offline": offline, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1})
}

const desktopWidth, phoneWidth = 1400, 390

func (b *browser) resize(width int) {
	b.t.Helper()
	b.do("Emulation.setDeviceMetricsOverride", args{"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": false})
}

// screenshot saves the page as it is in light, in dark and on a phone, if TOPO_TEST_SHOTS names a folder.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	dir := os.Getenv("TOPO_TEST_SHOTS")
	if dir == "" {
		return
	}
	for _, look := range []struct {
		name, scheme string
		width        int
	}{{"phone", "light", phoneWidth}, {"dark", "dark", desktopWidth}, {"light", "light", desktopWidth}} {
		b.resize(look.width)
		b.do("Emulation.setEmulatedMedia", args{"features": []args{{"name": "prefers-color-scheme", "value": look.scheme}}})
		height := eval[int](b, "document.documentElement.scrollHeight")
		var shot struct{ Data []byte }
		b.call("Page.captureScreenshot", args{
			"captureBeyondViewport": true, "clip": args{"x": 0, "y": 0, "width": look.width, "height": min(height, 2400), "scale": 1},
		}, &shot)
		write(b.t, filepath.Join(dir, strings.Join([]string{name, look.name, "png"}, ".")), string(shot.Data))
	}
}
