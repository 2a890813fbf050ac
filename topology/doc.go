// Package topology declares a graph of spouts and bolts, and runs it: in this process, or as a worker of a cluster.
//
// A tuple is a Go value and a stream is typed, so most wiring mistakes are compile errors. [Run], [Main] and
// [Topology.Graph] report the rest before anything starts.
//
//	t := topology.New("wordcount")
//	lines := topology.AddSpout(t, "lines", spout.Values("to be or", "not to be"))
//	words := topology.AddBolt(t, "split", lines.Shuffle(), bolt.Func(split), topology.Tasks(4))
//	topology.AddBolt(t, "print", words.Global(), bolt.Sink(show))
//	topology.Main(t)
//
// # Declaring a graph
//
// Start with [New]. [AddSpout] adds a [Spout] and returns its [Stream]. A grouping turns a stream into the [Input] of
// a [Bolt], which [AddBolt] adds. The groupings are [Stream.Shuffle], [Stream.LocalOrShuffle], [Stream.Chain],
// [Fields], [PartialKey], [Stream.All], [Stream.Global], [Stream.Direct] and [Stream.Custom]. [Merge] and [AlsoInput]
// give a bolt several inputs. Packages spout and bolt, and those below them, provide ready-made components.
//
// # Settings and options
//
// A [Setting] configures the whole topology, and is passed to [New]:
//
//   - running: [Workers], [DrainTimeout], [DataDir], [MaxDeadLetterBytes], [Logger], [ServeMetrics];
//   - state: [Checkpoints], [CheckpointEvery], [Convert], [Forget].
//
// An [Option] configures one component, and is passed to [AddSpout] or [AddBolt]:
//
//   - for both: [Tasks], [MaxPendingBytes], [Needs], [OnHost], [OnEachHost];
//   - for spouts: [MaxPending], [MaxTries], [MessageTimeout], [Watermarks], [IdleAfter];
//   - for bolts: [TickEvery], [AlsoInput], [Keep], [OnTimer], [OnTimerFailure].
//
// # Writing a bolt
//
// A bolt implements [Bolt], and optionally [Ticker], [Idler], [Flusher] and [Closer]. It emits with [Stream.Emit]. To
// finish an input later, it calls [Context.Hold] or [Context.HoldWith], and then [Held.Done].
//
// An optional method with the right name and the wrong signature is reported as a mistake, in a bolt or a spout.
//
// # Writing a spout
//
// A spout implements [Spout], and optionally [Closer], [BatchSpout], [PartwayReporter] and [ReplayReporter].
//
//   - To feed a topology with state, it implements [Resumer], and its id type implements [Positioner].
//     [PartitionForgetter], [Replacer], [Noter], [StableNamer] and [Task.CheckpointStore] are for sources whose
//     offsets alone are not enough.
//   - For event time, it may be a [CatchUpReporter] and a [PartitionLister].
//   - Its [Task] gives it a durable identity ([Task.ID], [Task.Dir]), and reports what the cluster is doing
//     ([Task.Deactivated], [Task.HasSuccessor]).
//
// # Acks
//
// A value from a spout is the root of a tree. What a bolt emits while it executes an input joins that input's trees.
// The spout's Ack method is called when every tuple of the tree has succeeded or is in the dead letters. Until then
// the runtime keeps the root, and replays it after a failure or the loss of a worker. So each value is processed at
// least once, and a sink that writes under deterministic ids stores it exactly once.
//
// # Outcomes
//
// The error that Execute returns, or that is passed to [Held.Done], is the outcome of an input:
//
//   - nil acks it.
//   - [Permanent] puts it in the dead letters at once.
//   - [Unavailable] means an outage. It is tried again after a back-off, for as long as that takes.
//   - Any other error fails its trees. Their roots are replayed after a back-off, and go to the dead letters after
//     [MaxTries]. A panic is such an error, and also has the bolt rebuilt.
//   - An unmarked network error or expired deadline counts as an outage if the bolt's other inputs fail too.
//
// In a topology with state no root is replayed. A call that fails is undone, and the same bolt tries the input again.
//
// # Dead letters
//
// A [DeadLetter] goes to a store on the host, which [ReadDeadLetters] and package topology/deadletters read. To keep
// dead letters elsewhere, add a bolt on the stream [DeadLetters], and feed them back in with [AddReplay].
//
// # Values
//
// An emitted value is immutable. Within a worker it is shared by all that receive it, and a root is kept for replay;
// copy a value to change it.
//
// A stream's type may be made of booleans, numbers, strings, arrays, slices, maps, pointers, structs with exported
// fields, time.Time, protobuf messages, and types with both MarshalBinary and UnmarshalBinary. Any other type needs a
// pair of gob or text methods, as the numbers of math/big have. A time keeps its location. One value takes at most 64 MiB.
//
// # State
//
// A bolt's own fields are lost with its worker. What it keeps in a [State] (see [Keep]) or in [Timers] (see [OnTimer])
// is checkpointed together with the spouts' positions, so each value affects it exactly once. [Watermarks] gives values
// an event time. Package bolt/window builds windows on these.
//
// # Running
//
// [Main] is the last call in a topology's own program, which then runs standalone or through `topo submit`. [Run] is
// for a topology inside another program.
//
// [Work] is for a program that embeds a supervisor. [Submitted] tells a program with commands of its own that a cluster
// has started it. Package topology/topotest tests a topology.
//
// # Monitoring
//
// [Topology.Status], [Topology.Diagnosis] and [Topology.MetricsHandler] describe a running topology. A component adds
// to them with [Task.Counter], [Task.SetGauge], [Task.Histogram] and [Task.SetProblem].
package topology
