//go:build services

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// chromium is a headless Chromium, driven by the DevTools protocol over a pair of pipes. It is safe for concurrent use.
type chromium struct {
	to     *os.File
	exited chan struct{}

	mu         sync.Mutex
	serial     int
	waiting    map[int]chan devToolsMessage // by the command's id
	complaints map[string][]string          // by session
}

// devToolsMessage is a command, a reply or an event.
type devToolsMessage struct {
	ID      int             `json:"id"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method"`
	Params  args            `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

// startChromium starts one that can reach nothing but 127.0.0.1. It is stopped when the test and its subtests have ended.
func startChromium(t *testing.T, flags ...string) *chromium {
	t.Helper()
	return startChromiumIn(t, t.TempDir(), flags...)
}

// startChromiumIn is startChromium with a given folder as the browser's home and its folder of profiles.
func startChromiumIn(t *testing.T, dir string, flags ...string) *chromium {
	t.Helper()
	cmd := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+dir,
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions",
		"--disable-features=MediaRouter,OptimizationHints", "--no-first-run", "--no-pings", "--disable-crash-reporter",
		"--log-level=3", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--window-size=1400,1400", "about:blank")
	cmd.Args = append(cmd.Args, flags...)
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
	c := &chromium{to: to, exited: make(chan struct{}), waiting: map[int]chan devToolsMessage{}, complaints: map[string][]string{}}
	go c.receive(from)
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		to.Close()
		from.Close()
		<-c.exited
		if t.Failed() {
			t.Logf("Chromium logged:\n%s", must(os.ReadFile(log.Name())))
		}
		eventually(t, "Chromium's children have let go of its folder", func() bool { return os.RemoveAll(dir) == nil })
	})
	return c
}

// receive hands each reply to the command that waits for it, until the pipe is closed.
func (c *chromium) receive(from io.Reader) {
	defer close(c.exited)
	for lines := bufio.NewReader(from); ; {
		data, err := lines.ReadBytes(0)
		if err != nil {
			return
		}
		var m devToolsMessage
		must(0, json.Unmarshal(data[:len(data)-1], &m))
		c.mu.Lock()
		switch {
		case m.Method == "Runtime.exceptionThrown", m.Method == "Log.entryAdded" && bytes.Contains(data, []byte(`"security"`)):
			c.complaints[m.Session] = append(c.complaints[m.Session], string(data))
		case c.waiting[m.ID] != nil:
			c.waiting[m.ID] <- m
			delete(c.waiting, m.ID)
		}
		c.mu.Unlock()
	}
}

// send gives a command to a tab's session, or to the browser if that is empty, and waits for the result.
func (c *chromium) send(session, method string, params args) (json.RawMessage, error) {
	reply := make(chan devToolsMessage, 1)
	c.mu.Lock()
	c.serial++
	command := devToolsMessage{ID: c.serial, Session: session, Method: method, Params: params}
	c.waiting[command.ID] = reply
	c.mu.Unlock()
	if _, err := c.to.Write(append(must(json.Marshal(command)), 0)); err != nil {
		return nil, err
	}
	select {
	case m := <-reply:
		if m.Error != nil {
			return nil, errors.New(string(m.Error))
		}
		return m.Result, nil
	case <-c.exited:
		return nil, errors.New("the browser has exited")
	case <-time.After(patience):
		return nil, errors.New("the browser does not answer")
	}
}

func (c *chromium) complaintsOf(session string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.complaints[session])
}
