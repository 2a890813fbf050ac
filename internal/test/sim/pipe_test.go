package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// longestSilence is how long the transport can take to notice a break.
const longestSilence = 8 * time.Second

// pipe stands in for the transport between two workers of one layout. It runs one session after another.
type pipe struct {
	cluster *cluster
	ends    [2]int

	mu       sync.Mutex
	cut      context.CancelFunc // breaks the present session
	cutUntil time.Duration
}

// message is in flight until it is due.
type message struct {
	data []byte
	due  time.Time
}

// sever breaks the stream, and keeps it from being opened for a time.
func (p *pipe) sever(lasts time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutUntil = max(p.cutUntil, p.cluster.now()+lasts)
	if p.cut != nil {
		p.cut()
	}
}

func (p *pipe) run(ctx context.Context) {
	const redial = 50 * ms
	for ctx.Err() == nil {
		a, b := p.cluster.process(p.ends[0]), p.cluster.process(p.ends[1])
		intact, cut := context.WithCancel(ctx)
		p.mu.Lock()
		p.cut = cut
		open := p.cluster.now() >= p.cutUntil
		p.mu.Unlock()
		if open && a.running.Err() == nil && b.running.Err() == nil {
			there, back := make(chan message, 1024), make(chan message, 1024)
			var ends sync.WaitGroup
			ends.Go(func() { serve(intact, a, b, there, back) })
			ends.Go(func() { serve(intact, b, a, back, there) })
			ends.Wait()
		}
		cut()
		wait.Sleep(ctx, redial)
	}
}

// serve is one process's end of a session. The two ends open at different times, and notice a break at different times.
// Until it notices, an end goes on sending, and what it sends is lost.
func serve(intact context.Context, self, peer *process, out chan<- message, in <-chan message) {
	w := self.world
	latency := func(what string) time.Duration { return w.upTo(w.linkLatency, what, self.index, peer.index, w.now()) }
	time.Sleep(latency("open"))
	endpoint := self.worker.Endpoint(peer.index)
	endpoint.Open(peer.incarnation)

	session, end := context.WithCancel(self.running)
	var sender sync.WaitGroup
	sender.Go(func() {
		defer close(out)
		for {
			data, err := endpoint.Outgoing(session, nil)
			if err != nil {
				return
			}
			if intact.Err() == nil && !self.isKilled() {
				select {
				case out <- message{data, time.Now().Add(latency("message"))}:
				case <-session.Done():
				}
			}
		}
	})
	receive(intact, self, peer, in)
	if intact.Err() != nil || peer.isKilled() {
		silence := []time.Duration{ms, 200 * ms, longestSilence}[w.pick(3, "silence", self.index, w.now())]
		wait.Sleep(session, w.upTo(silence, "notice", self.index, w.now()))
	}
	end()
	sender.Wait()
	endpoint.Close(errors.New("the stream broke"))
}

// receive delivers messages in their order, until the stream is cut or either end has gone.
func receive(intact context.Context, self, peer *process, in <-chan message) {
	for {
		select {
		case m, ok := <-in:
			if !ok || !wait.Sleep(intact, time.Until(m.due)) || self.running.Err() != nil {
				return
			}
			if err := self.worker.Endpoint(peer.index).Incoming(m.data); err != nil {
				self.world.report("refused message", "worker %d, from worker %d: %v", self.index, peer.index, err)
				return
			}
		case <-intact.Done():
			return
		case <-self.running.Done():
			return
		}
	}
}
