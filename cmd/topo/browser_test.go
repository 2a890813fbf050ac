//go:build services

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// browser is one tab of a headless Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *os.File
	replies *bufio.Reader
	serial  int
	session string
	// complaints has the page's uncaught exceptions, and what its content security policy has blocked.
	complaints []string
}

// openBrowser starts a Chromium that can reach nothing but 127.0.0.1.
func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+dir,
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions",
		"--disable-features=MediaRouter,OptimizationHints", "--no-first-run", "--no-pings", "--disable-crash-reporter",
		"--log-level=3", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--window-size=1400,1400", "about:blank")
	commands, to, err := os.Pipe()
	must(0, err)
	from, replies, err := os.Pipe()
	must(0, err)
	log := must(os.Create(filepath.Join(dir, "log")))
	cmd.ExtraFiles, cmd.Stderr, cmd.SysProcAttr = []*os.File{commands, replies}, log, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_CONFIG_HOME="+dir, "XDG_CACHE_HOME="+dir)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v: install Debian's package chromium", err)
	}
	for _, f := range []*os.File{commands, replies, log} {
		f.Close()
	}
	b := &browser{t: t, to: to, from: from, replies: bufio.NewReader(from)}
	t.Cleanup(func() {
		_, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait()
		to.Close()
		from.Close()
		if t.Failed() {
			t.Logf("Chromium logged:\n%s", must(os.ReadFile(log.Name())))
		}
		eventually(t, "Chromium's children have let go of its folder", func() bool { return os.RemoveAll(dir) == nil })
	})

	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", args{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", args{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Runtime.enable", nil, new(any))
	b.call("Log.enable", nil, new(any))
	b.call("Page.navigate", args{"url": url}, new(any))
	return b
}

type args map[string]any

func (b *browser) call(method string, params args, result any) {
	b.t.Helper()
	b.serial++
	command := struct {
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  args   `json:"params,omitempty"`
		Session string `json:"sessionId,omitempty"`
	}{b.serial, method, params, b.session}
	must(b.to.Write(append(must(json.Marshal(command)), 0)))
	must(0, b.from.SetReadDeadline(time.Now().Add(patience)))
	for {
		data, err := b.replies.ReadBytes(0)
		if err != nil {
			b.t.Fatalf("%s: %v", method, err)
		}
		var m struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}
		must(0, json.Unmarshal(data[:len(data)-1], &m))
		switch {
		case m.Method == "Runtime.exceptionThrown", m.Method == "Log.entryAdded" && bytes.Contains(data, []byte(`"security"`)):
			b.complaints = append(b.complaints, string(data))
		case m.ID != b.serial:
		case m.Error != nil:
			b.t.Fatalf("%s: %s", method, m.Error)
		default:
			must(0, json.Unmarshal(m.Result, result))
			return
		}
	}
}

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
		if time.Now().After(deadline) || len(b.complaints) > 0 {
			b.t.Fatalf("gave up waiting until %s shows %s: it shows %q\n%s", selector, what, text, b.complaints)
		}
	}
}

func (b *browser) see(selector, phrase string) string {
	b.t.Helper()
	return b.await(selector, phrase, saying(phrase))
}

// click waits until a link or a button, or a part of one, is enabled and not covered, and clicks on it.
func (b *browser) click(selector string) {
	b.t.Helper()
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
