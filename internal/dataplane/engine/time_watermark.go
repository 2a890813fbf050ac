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

// confluence combines watermarks: the least of those that are not idle or, if all are idle, the greatest. The result
// is active if any of them is.
type confluence struct {
	least, most int64
	lowest      int64 // the least of all, idle or not
	seen        [sourceQuiet + 1]bool
}

func newConfluence() confluence { return confluence{least: endOfTime, most: noTime, lowest: endOfTime} }

func (c *confluence) add(m watermark) {
	if m.at == endOfTime {
		return
	}
	c.seen[m.state] = true
	c.most, c.lowest = max(c.most, m.at), min(c.lowest, m.at)
	if m.state != sourceIdle {
		c.least = min(c.least, m.at)
	}
}

// join adds all that has been added to another.
func (c *confluence) join(other *confluence) {
	c.least, c.most = min(c.least, other.least), max(c.most, other.most)
	c.lowest = min(c.lowest, other.lowest)
	for state, seen := range other.seen {
		c.seen[state] = c.seen[state] || seen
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
	w := t.worker
	t.flushEmitters(w.now())
	w.mergeWatermark(t.seat, m)
	w.sendFrame(t.vertex.receiverWorkers, frameWatermark, le.AppendUint64(nil, uint64(m.at)), t.id, int(m.state))
}

// mergeWatermark gives a sender's watermark to its receivers in this worker.
func (w *Worker) mergeWatermark(sender seat, m watermark) {
	for j := range w.junctionsBelow(sender) {
		j.setWatermark(sender, m)
	}
}
