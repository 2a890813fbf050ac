package engine

// watermark says that a task expects to send nothing earlier.
type watermark struct {
	at    int64
	state sourceState
}

// sourceState says whether a watermark holds back the watermarks that it is merged with.
type sourceState uint8

const (
	// sourceActive means that the source has input, or may have.
	sourceActive sourceState = iota
	// sourceIdle means that the source knows that it is caught up, or has no partitions. It holds nothing back.
	sourceIdle
	// sourceQuiet means that a spout without a CaughtUp method has been blocked in Next for IdleAfter. That may be an
	// outage, so a quiet source never moves event time by itself.
	sourceQuiet
)

// sendWatermark sends a watermark behind all that the task has emitted, unless it is unchanged. A task's watermark
// never goes back.
func (t *Task) sendWatermark(m watermark) {
	m.at = max(m.at, t.sentWatermark.at)
	if m == t.sentWatermark {
		return
	}
	t.sentWatermark = m
	w := t.worker
	t.flushEmitters(w.now())
	w.mergeWatermark(t.placement, m)
	w.sendFrame(t.vertex.receiverWorkers, frameWatermark, le.AppendUint64(nil, uint64(m.at)), t.id, int(m.state))
}
