package engine

// takeWatermark moves the bolt's event time to the merged watermark of its senders, fires the timers that have become
// due, and passes the watermark on. It returns false if the run is cut short.
func (b *Bolt) takeWatermark(m watermark) bool {
	b.state.advance(m.at)
	if !b.waitUntil(func() bool { return !b.state.eventsDue() }) {
		return false
	}
	b.sendWatermark(m)
	return true
}
