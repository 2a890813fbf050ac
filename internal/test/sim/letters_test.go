package sim

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/topology"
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

func (c *cluster) backup(host int) *deadletter.Backup {
	id := c.hostID(host)
	if c.standalone {
		id = ""
	}
	return deadletter.NewBackup(c.lettersDir(host), id, store{bucket: c.bucket}, topologyName)
}

// sync brings a host's letters and their copy in line, as its supervisor does before and after it touches them.
func (c *cluster) sync(host int) {
	c.check(c.backup(host).Sync(context.Background()))
}

// adopt has a host take the letters of one that is lost from the checkpoint store.
func (c *cluster) adopt(host int, lost string) {
	c.log.printf("%s adopts the dead letters of %s", c.hostID(host), lost)
	_, err := c.backup(host).Adopt(context.Background(), func(id string) deadletter.Share {
		if id == lost {
			return deadletter.All
		}
		return deadletter.None
	})
	c.check(err)
}

// noteRouted keeps a dead letter that is on its way to a bolt, and returns its id.
func (w *world) noteRouted(l topology.DeadLetter) string {
	w.locked(func() {
		w.routed[l.ID] = deadletter.Letter{
			ID: l.ID, Component: l.Component, Input: l.Input, Type: l.Type, Error: l.Error, Value: l.Value,
		}
	})
	return l.ID
}

// routedLetters returns the dead letters that their recorder has, each as often as ids has its id.
func (c *cluster) routedLetters(ids lines) (all []letter) {
	for id, times := range ids {
		all = append(all, slices.Repeat([]letter{c.decode(c.routed[id])}, times)...)
	}
	return all
}

// letters returns the stored dead letters of all hosts. Those with one id are one letter.
func (c *cluster) letters() (all []letter) {
	seen := map[string]bool{}
	for host := range hosts {
		c.sync(host)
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
		c.sync(host)
		_, err := deadletter.Enqueue(context.Background(), c.lettersDir(host), func(l deadletter.Letter) bool {
			id := c.decode(l).id
			c.log.printf("queued on host %d: %s, of event %d in %s", host, l.ID, id, l.Component)
			c.locked(func() { c.replayed[id] = true })
			return true
		})
		c.check(err)
		c.sync(host)
	}
	c.handOver()
}

// handOver moves the queues of the hosts that have no worker to one that has. It returns how many letters are queued.
func (c *cluster) handOver() (queued int) {
	for host := c.layout.workers; host < hosts; host++ {
		if deadletter.IsEmpty(c.lettersDir(host)) {
			continue
		}
		c.sync(host)
		c.check(deadletter.HandOver(context.Background(), c.lettersDir(host), func(name string, content io.Reader) error {
			defer c.sync(0)
			return deadletter.Receive(deadletter.QueueDir(c.lettersDir(0)), name, content)
		}))
		c.sync(host)
	}
	for host := range hosts {
		for _, err := range deadletter.Read(deadletter.QueueDir(c.lettersDir(host))) {
			c.check(err)
			queued++
		}
	}
	return queued
}
