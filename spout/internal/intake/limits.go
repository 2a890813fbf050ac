package intake

// This file shares the Gate's two limits, on connections and on bytes, among the senders.
//
// Within the limits, a sender may be silent for as long as its protocol allows. At a limit, the senders that have been
// silent longest are evicted, so that a few stalled senders cannot shut out the rest. Eviction neither loses nor
// duplicates values: a connection with a complete batch is pinned until it is answered, and any other has delivered
// nothing.

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	batchesHeld = 4
	leastHeld   = 1 << 20
	// maxSilence is how long a sender may be silent before it can be evicted.
	maxSilence = time.Second

	connectionsProblem, memoryProblem = "connections", "memory"
)

var errEvicted = errors.New("the sender was silent while others needed its room")

// A conn counts against the limits until it is closed.
type conn struct {
	net.Conn
	gate       *Gate
	lastActive atomic.Int64 // when it last sent anything or was answered, as a duration since Gate.created

	// These are guarded by the Gate's mutex.
	held   int // bytes
	pinned bool
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.touch()
	}
	return n, err
}

func (c *conn) touch() { c.lastActive.Store(int64(time.Since(c.gate.created))) }

// CloseWrite lets net/http end an answer before it closes a connection that has input unread.
func (c *conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c *conn) Close() error {
	c.gate.mu.Lock()
	c.gate.forget(c)
	c.gate.mu.Unlock()
	return c.Conn.Close()
}

// admit counts a new connection. It refuses one from a network that is not allowed, and one beyond the limit if no
// other connection is silent.
func (g *Gate) admit(accepted net.Conn) (*conn, error) {
	from := accepted.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	if len(g.Allow) > 0 && !slices.ContainsFunc(g.Allow, func(p netip.Prefix) bool { return p.Contains(from) }) {
		return nil, errors.New("its address is in none of the allowed networks")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.conns) >= g.MaxConnections && !g.evict(func(*conn) bool { return true }) {
		err := fmt.Errorf("%d connections are open, which is the limit", g.MaxConnections)
		g.setProblem(connectionsProblem, fmt.Errorf("refusing senders: %w", err))
		return nil, err
	}
	c := &conn{Conn: accepted, gate: g}
	c.touch()
	g.conns[c] = struct{}{}
	return c, nil
}

func (g *Gate) forget(c *conn) {
	delete(g.conns, c)
	g.setProblem(connectionsProblem, nil)
}

// evict closes the eligible connection that has been silent longest, and reports whether there was one.
func (g *Gate) evict(eligible func(*conn) bool) bool {
	var victim *conn
	latest := int64(time.Since(g.created) - maxSilence)
	for c := range g.conns {
		if lastActive := c.lastActive.Load(); lastActive <= latest && !c.pinned && eligible(c) {
			victim, latest = c, lastActive
		}
	}
	if victim == nil {
		return false
	}
	g.forget(victim)
	g.hold(victim, 0)
	_ = victim.Conn.Close()
	g.evicted.Add(1)
	g.Warn("closed a connection", "from", victim.RemoteAddr(), "error", errEvicted)
	return true
}

// reserve takes n more bytes for a connection. It never waits, since senders that waited for each other's half-read
// batches would deadlock.
func (g *Gate) reserve(c *conn, n int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, open := g.conns[c]; !open {
		return errEvicted
	}
	if err := g.makeRoom(n, c); err != nil {
		return err
	}
	g.hold(c, c.held+n)
	return nil
}

// makeRoom evicts silent senders, other than spared, until n more bytes fit. It returns ErrFull if they still do not.
func (g *Gate) makeRoom(n int, spared *conn) error {
	limit := max(batchesHeld*g.MaxBatchBytes, leastHeld)
	for g.buffered+n > limit {
		if g.evict(func(c *conn) bool { return c.held > 0 && c != spared }) {
			continue
		}
		if g.buffered+minChunk > limit {
			g.setProblem(memoryProblem, fmt.Errorf("refusing senders: batches that are arriving or waiting to be stored "+
				"fill all %s", humanize.IBytes(uint64(limit))))
		}
		return ErrFull
	}
	return nil
}

// hasRoom fails with ErrFull if not even the smallest batch would fit.
func (g *Gate) hasRoom() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.makeRoom(min(minChunk, g.MaxBatchBytes), nil)
}

// pin protects a connection from eviction until its Buffer is released. It returns false if it was already evicted.
func (g *Gate) pin(c *conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, c.pinned = g.conns[c]
	return c.pinned
}

func (g *Gate) release(c *conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.touch() // give the sender time to read its answer
	c.pinned = false
	g.hold(c, 0)
}

// hold sets the bytes that a connection holds.
func (g *Gate) hold(c *conn, n int) {
	if n < c.held {
		g.setProblem(memoryProblem, nil)
	}
	g.buffered += n - c.held
	c.held = n
	g.task.SetGauge(bufferedBytes, float64(g.buffered))
}

// setProblem calls the task only when a problem appears or disappears.
func (g *Gate) setProblem(subject string, err error) {
	if g.problems[subject] != (err != nil) {
		g.problems[subject] = err != nil
		g.task.SetProblem(subject, err)
	}
}
