//go:build services && linux

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/topo/topo/internal/observe/view"
)

// try runs the CLI, and returns its output. It is safe on any goroutine.
func (c *cluster) try(args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(c.tb.Context(), 2*patience) // past its own time-outs
	defer cancel()
	cmd := exec.CommandContext(ctx, c.cli, args...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, &stdout, &stderr
	cmd.Env = append(os.Environ(), "TOPO_OUTPUT=json",
		"TOPO_NIMBUS="+list(c.nimbuses, "{ip}:"+nimbusPort), "TOPO_CERTS="+c.certs("admin", "console"))
	err := c.console.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("topo %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return stdout.Bytes(), nil
}

// outage matches what the CLI says when the control plane is too slow for its own time-outs, as on a starved machine.
var outage = regexp.MustCompile(`did not answer|may or may not have taken effect|no leader has answered`)

// topo runs a command that must succeed, and that does no harm if an outage has it repeated.
func (c *cluster) topo(args ...string) {
	c.tb.Helper()
	c.change(func() bool { return false }, args...)
}

// change runs a command that must succeed. After an outage it repeats it, unless it turns out to have taken effect.
func (c *cluster) change(taken func() bool, args ...string) {
	c.tb.Helper()
	inDoubt := false
	await(c.tb, "the control plane", func() error {
		if inDoubt && taken() {
			return nil
		}
		_, err := c.try(args...)
		if inDoubt = err != nil && (inDoubt || outage.MatchString(err.Error())); inDoubt {
			c.tb.Log("  an outage:", err)
			return err
		}
		check(c.tb, err)
		return nil
	})
}

// ask runs a command, and decodes its output.
func ask[T any](c *cluster, args ...string) (reply T, err error) {
	out, err := c.try(args...)
	if err == nil {
		err = json.Unmarshal(out, &reply)
	}
	return reply, err
}

// learn is ask for a command that changes nothing, and must succeed sooner or later.
func learn[T any](c *cluster, args ...string) (reply T) {
	c.tb.Helper()
	await(c.tb, "an answer", func() (err error) {
		reply, err = ask[T](c, args...)
		return err
	})
	return reply
}

func (c *cluster) status() view.Status {
	c.tb.Helper()
	return learn[view.Status](c, "status", topologyName)
}

// background runs a command beside the test, which must receive its outcome.
func (c *cluster) background(args ...string) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := c.try(args...)
		outcome <- err
	}()
	return outcome
}
