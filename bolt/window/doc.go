// Package window groups each key's values into windows, and aggregates or joins them. Open windows are keyed state, so
// each value counts exactly once through crashes, upgrades and changes in the number of tasks.
//
//	clicks := topology.AddSpout(t, "clicks", source, topology.Watermarks(timeOf, 5*time.Second))
//	counts := window.Count(t, "counts", window.Timed(clicks, userOf, timeOf), window.Sliding(time.Hour, time.Minute))
//	topology.AddBolt(t, "store", counts.Results.Shuffle(), newStore)
//
// A windowed bolt is made of three choices:
//
//   - An [Input] gives the key and the clock: [Timed] for the values' own time, and [Keyed] for their arrival.
//   - A [Shape] cuts the windows: [Tumbling], [Sliding] or [Session] by time, and [TumblingCount] or [SlidingCount].
//   - [Count], [Aggregate] or [Join] adds the bolt. An [Aggregator] takes each value once, as it arrives.
//
// A window is emitted once, when it closes, and never if it is empty. After a failure, those since the last checkpoint
// are emitted again, so a sink should write by key and start.
//
// A drain closes no window. Open windows stay in the checkpoint, and the next run continues with them. The end of the
// input closes all event-time windows, and no others.
//
// docs/guide/windows.md has the rules for late values and implausible timestamps, and the costs.
package window
