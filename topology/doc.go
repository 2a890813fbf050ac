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
// # Acks
//
// A value from a spout is the root of a tree. What a bolt emits while it executes an input joins that input's trees.
// The spout's Ack method is called when every tuple of the tree has succeeded or is in the dead letters. Until then
// the runtime keeps the root, and replays it after a failure or the loss of a worker. So each value is processed at
// least once, and a sink that writes under deterministic ids stores it exactly once.
//
// # Outcomes
//
// What Execute returns, or what is given to [Held.Done], decides an input's fate:
//
//   - nil acks it.
//   - [Permanent] puts it in the dead letters at once.
//   - [Unavailable] means an outage. It is tried again after a back-off, for as long as that takes.
//   - Any other error fails its trees. Their roots are replayed after a back-off, and go to the dead letters after
//     [MaxTries]. A panic is such an error, and also has the bolt built anew.
//   - A network error or a deadline that has no mark counts as an outage while the bolt's other inputs fail alike.
//
// In a topology with state no root is replayed. A call that fails is undone, and the same bolt tries the input again.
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
// A bolt's own fields are lost with its worker. What it keeps in a [State] or in [Timers] is checkpointed together with
// the spouts' positions, so each value affects it exactly once. Package bolt/window builds windows on those.
//
// # Running
//
// [Main] ends a topology's own program, which then runs alone or through `topo submit`. [Run] is for a topology inside
// another program. A [Setting] configures the whole topology, and an [Option] one component.
//
// Packages spout and bolt, and those below them, provide components. Package topology/topotest tests a topology.
package topology
