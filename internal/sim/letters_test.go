package sim

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/stored"
)

// letter is a dead letter, with the event that it is about.
type letter struct {
	deadletter.Letter
	visit
}

func (l letter) isTimer() bool { return strings.HasPrefix(l.Input, "(timer)") }

func (c *cluster) decode(l deadletter.Letter) letter {
	decoded := letter{Letter: l}
	var e event
	var into any = &e
	if decoded.isTimer() {
		into = &e.ID
	}
	if err := stored.Unmarshal(l.Value, into); err != nil {
		c.report("wrong dead letter", "%s has one of a %s: %s", l.Component, l.Type, l.Error)
	}
	decoded.visit = visit{l.Component, e.ID}
	return decoded
}

func (c *cluster) lettersDir(host int) string { return deadletter.Dir(c.hostDir(host)) }

func (c *cluster) check(err error) {
	if err != nil {
		c.report("simulation", "%v", err)
	}
}

// syncIdle has a host that has no worker follow the restores, as its supervisor does before it touches the letters.
func (c *cluster) syncIdle(host int) {
	if dir := c.lettersDir(host); host >= c.layout.workers && !deadletter.IsEmpty(dir) {
		backup := deadletter.NewBackup(dir, fmt.Sprint("host", host), store{bucket: c.bucket}, topologyName)
		c.check(backup.Sync(context.Background()))
	}
}

// letters returns the stored dead letters of all hosts. Those with one id are one letter.
func (c *cluster) letters() (all []letter) {
	seen := map[string]bool{}
	for host := range hosts {
		c.syncIdle(host)
		for l, err := range deadletter.Letters(c.lettersDir(host)) {
			c.check(err)
			if err == nil && !seen[l.ID] {
				seen[l.ID] = true
				all = append(all, c.decode(l))
			}
		}
	}
	return all
}

// replay queues every dead letter, as `topo dead-letters replay` does.
func (c *cluster) replay() {
	for host := range hosts {
		_, err := deadletter.Enqueue(context.Background(), c.lettersDir(host), func(l deadletter.Letter) bool {
			id := c.decode(l).id
			c.log.printf("queued on host %d: %s, of event %d in %s", host, l.ID, id, l.Component)
			c.locked(func() { c.replayed[id] = true })
			return true
		})
		c.check(err)
	}
	c.handOver()
}

// handOver moves the queues of the hosts that have no worker to one that has. It returns how many letters are queued.
func (c *cluster) handOver() (queued int) {
	for host := c.layout.workers; host < hosts; host++ {
		c.syncIdle(host)
		c.check(deadletter.HandOver(context.Background(), c.lettersDir(host), func(name string, content io.Reader) error {
			return deadletter.Receive(deadletter.QueueDir(c.lettersDir(0)), name, content)
		}))
	}
	for host := range hosts {
		for range deadletter.Read(deadletter.QueueDir(c.lettersDir(host))) {
			queued++
		}
	}
	return queued
}
