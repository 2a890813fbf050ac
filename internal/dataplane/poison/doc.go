// Package poison finds the input that kills a worker's process, so that it can become a dead letter.
//
// A worker keeps a marker file while it runs, and removes the file at a clean exit. A marker that exists at the start
// therefore means that the previous process died, unless the supervisor says that it was [Interrupted]. The search has
// three steps, and each ends with another death:
//
//  1. After two deaths, the worker logs each call to disk before making it (calllog.go). The page cache outlives a
//     process, so nothing is synced.
//  2. The inputs that were in flight at a death are suspects. When a suspect comes again, it gets an isolated run: it is
//     executed while no other call runs (calls.go). If the process survives, the suspect is cleared.
//  3. A death during an isolated run is evidence (history.go). With enough evidence the input is confirmed as a poison
//     record, and is refused instead of executed.
//
// A death during an isolated run may be a coincidence: someone kills the process, or it dies of something else during a
// slow call. So each isolated run but the first starts with a control period in which nothing runs, and which is longer
// than the whole run that preceded the last death. A cause that does not depend on the input sooner or later strikes in
// the control period, and that voids the evidence. Evidence also counts for less when nothing shows that the process
// ended itself.
//
// The search ends once the worker has stayed alive for a while. Outside a search, the only cost is the marker.
package poison
