package metrics

import "slices"

// The keys of TaskReport.Failures.
const (
	Error       = "error"
	Panic       = "panic"
	Permanent   = "permanent"
	Unavailable = "unavailable"
	Undecodable = "undecodable"
	Downstream  = "downstream"
	Timeout     = "timeout"
	Lost        = "lost"
)

// The causes for which each kind of task can fail.
var (
	BoltCauses  = []string{Error, Panic, Permanent, Unavailable, Undecodable}
	SpoutCauses = []string{Downstream, Panic, Timeout, Lost}
)

// The metrics of connectors that have a meaning to the runtime.
const (
	Lag          = "lag"           // a gauge: the records that a source has not finished
	Unread       = "unread"        // a gauge: those of them that its spout has not given yet
	UnreadBytes  = "unread_bytes"  // a gauge, in its place, for a source that cannot count its records
	Dropped      = "dropped"       // a counter: the values that a bolt's configuration has had it discard
	BatchItems   = "batch_items"   // a histogram: the size of each write of a sink
	WriteSeconds = "write_seconds" // and how long it took
	Retries      = "retries"       // a counter: the items that a sink wrote again
)

// BacklogGauges are those that measure a source's backlog, the most exact first.
var BacklogGauges = []string{Unread, UnreadBytes, Lag}

// The counters of lost data.
const (
	LostRecords = "lost_records" // gone from a source before they were read
	LostBytes   = "lost_bytes"   // likewise, for a source that cannot count its records
	LostUnseen  = "lost_unseen"  // the times that a source lost input whose size nobody knows
	// UnanchoredLost is the runtime's own, for tuples with no anchor that a broken stream between workers may have lost.
	UnanchoredLost = "unanchored_lost"
)

// LossCounters are all of those.
var LossCounters = []string{LostRecords, LostBytes, LostUnseen, UnanchoredLost}

// The losses of a spout that cannot replay. No task counts them, since they come about when its process ends.
const (
	UnackedLost    = "unacked_lost"    // the values that were unacked at its last report
	UnackedUnknown = "unacked_unknown" // the times that it ended with none reported, and without a final count
)

// The counters of a windowed bolt. Late values that are in neither of the last two were emitted on a stream.
const (
	LateValues       = "late_values"
	LateDeadLettered = "late_values_dead_lettered"
	LateDropped      = "late_values_dropped"
)

// Known are the names of all those metrics.
var Known = slices.Concat(BacklogGauges, LossCounters,
	[]string{Dropped, BatchItems, WriteSeconds, Retries, LateValues, LateDeadLettered, LateDropped})

// The subjects of the runtime's own problems that have a meaning to a diagnosis.
const (
	SubjectStart   = "start"
	SubjectOutage  = "outage"
	SubjectWriting = "writing" // of a sink that has one destination
	SubjectStuck   = "stuck"
	SubjectHeld    = "held inputs"
	SubjectLetters = "dead letters"
)

// The subjects of a worker's own problems that have a meaning to a diagnosis.
const (
	SubjectCrashLoop  = "crash loop"
	SubjectRestore    = "restore"
	SubjectCheckpoint = "checkpoint"
	SubjectStore      = "checkpoint store"
	SubjectSlowStore  = "slow checkpoint store"
	SubjectParts      = "incomplete checkpoint"
)
