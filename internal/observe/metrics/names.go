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

// The connector metrics that the runtime interprets.
const (
	Lag          = "lag"           // a gauge: the records that a source has not finished
	Unread       = "unread"        // a gauge: the records that the spout has not emitted yet
	UnreadBytes  = "unread_bytes"  // a gauge: replaces Unread for a source that cannot count its records
	Dropped      = "dropped"       // a counter: the values that a bolt discarded, as configured
	BatchItems   = "batch_items"   // a histogram: the size of each write of a sink
	WriteSeconds = "write_seconds" // a histogram: the duration of each write of a sink
	Retries      = "retries"       // a counter: the items that a sink wrote again
)

// BacklogGauges are those that measure a source's backlog, the most exact first.
var BacklogGauges = []string{Unread, UnreadBytes, Lag}

// The counters of lost data.
const (
	LostRecords = "lost_records" // records removed from a source before they were read
	LostBytes   = "lost_bytes"   // the same in bytes, for a source that cannot count its records
	LostUnseen  = "lost_unseen"  // how often a source lost input of unknown size
	// UnanchoredLost is counted by the runtime: unanchored tuples that a broken stream between workers may have lost.
	UnanchoredLost = "unanchored_lost"
)

// LossCounters lists the counters of lost data that tasks report.
var LossCounters = []string{LostRecords, LostBytes, LostUnseen, UnanchoredLost}

// The losses of a spout that cannot replay. No task counts them, because they happen when its process ends.
const (
	UnackedLost    = "unacked_lost"    // the values that were unacked at the spout's last report
	UnackedUnknown = "unacked_unknown" // how often it ended without a final report, and with none known to be unacked
)

// The counters of a windowed bolt. Late values that were neither dead-lettered nor dropped were emitted on a stream.
const (
	LateValues       = "late_values"
	LateDeadLettered = "late_values_dead_lettered"
	LateDropped      = "late_values_dropped"
)

// Known lists the names of the metrics above that components report.
var Known = slices.Concat(BacklogGauges, LossCounters,
	[]string{Dropped, BatchItems, WriteSeconds, Retries, LateValues, LateDeadLettered, LateDropped})

// The subjects of task problems that the diagnosis interprets.
const (
	SubjectStart   = "start"
	SubjectOutage  = "outage"
	SubjectWriting = "writing" // used by a sink that has one destination
	SubjectStuck   = "stuck"
	SubjectHeld    = "held inputs"
	SubjectLetters = "dead letters"
	// SubjectLetterBackup is used when the checkpoint store, and not the host's disk, holds up dead letters.
	SubjectLetterBackup = "copy of dead letters"
)

// The subjects of worker problems that the diagnosis interprets.
const (
	SubjectCrashLoop  = "crash loop"
	SubjectRestore    = "restore"
	SubjectCheckpoint = "checkpoint"
	SubjectStore      = "checkpoint store"
	SubjectSlowStore  = "slow checkpoint store"
	SubjectParts      = "incomplete checkpoint"
)
