package engine

// watermark says that a task expects to send nothing earlier.
type watermark struct {
	at    int64
	state sourceState
}

// sourceState says whether a watermark holds back those that it is merged with.
type sourceState uint8

const (
	// sourceActive means that the source has input, or may have.
	sourceActive sourceState = iota
	// sourceIdle means that the source knows that it is caught up, or has no partitions. It holds nothing back.
	sourceIdle
	// sourceQuiet means that a spout that cannot tell has been blocked in Next for IdleAfter. That may be an outage, so
	// it never moves event time by itself.
	sourceQuiet
)

// confluence combines the watermarks of a spout task's partitions: the least of those that are not idle or, if all
// are idle, the greatest. The result is active if any of them is.
type confluence struct {
	least, most int64
	seen        [sourceQuiet + 1]bool
}

func newConfluence() confluence { return confluence{least: endOfTime, most: noTime} }

func (c *confluence) add(m watermark) {
	if m.at == endOfTime {
		return
	}
	c.seen[m.state] = true
	c.most = max(c.most, m.at)
	if m.state != sourceIdle {
		c.least = min(c.least, m.at)
	}
}

func (c *confluence) result() watermark {
	switch {
	case c.seen[sourceActive]:
		return watermark{at: c.least}
	case c.seen[sourceQuiet]:
		return watermark{at: c.least, state: sourceQuiet}
	case c.seen[sourceIdle]:
		return watermark{at: c.most, state: sourceIdle}
	}
	return watermark{at: endOfTime}
}

// sendWatermark sends a watermark, if it is news, behind all that the task has emitted. It never goes back.
func (t *Task) sendWatermark(m watermark) {
	m.at = max(m.at, t.told.at)
	if m == t.told {
		return
	}
	t.told = m
	t.flushEmitters(t.worker.now())
	frame := le.AppendUint64(appendFrame(nil, frameWatermark, 8, t.id, int(m.state)), uint64(m.at))
	t.broadcast(delivery{kind: deliversWatermark, sender: t.id, watermark: m}, frame)
}

// mergeWatermark notes a sender's watermark, and has the bolt take the merged one.
func (b *Bolt) mergeWatermark(sender int, m watermark) bool {
	if _, timed := b.marks[sender]; !timed {
		return true // it sends only dead letters here
	}
	b.marks[sender] = m
	all := newConfluence()
	for _, m := range b.marks {
		all.add(m)
	}
	return b.takeWatermark(all.result())
}
