// Package poison finds the input that kills a worker's process, so that it can become a dead letter.
//
// A worker keeps a marker file while it runs, and removes it at a clean end. A marker that is there at the start
// therefore means a death, unless the supervisor says that the process was [Interrupted]. The search goes in steps, and
// each step ends with another death:
//
//  1. After two deaths, the worker notes each call on disk before it makes it (notes.go). The page cache outlives a
//     process, so nothing is synced.
//  2. The inputs that were in flight at a death are suspects. When one comes again it gets a trial: it is executed while
//     no other call runs (calls.go). If the process survives, the suspect is cleared.
//  3. A death during a trial is evidence (history.go). With enough of it the input is convicted, and is refused instead
//     of executed.
//
// A death during a trial may be chance: someone kills the process, or it dies of something else while a slow call is in
// flight. So each trial but the first starts with a control period in which nothing runs, and which is longer than all
// that came before the last death. A cause that does not depend on the input strikes in that period sooner or later, and
// that voids the evidence. Evidence also counts for less when nothing shows that the process ended itself.
//
// The search ends when the worker has lived for a while. A worker that is not searching pays for nothing but the marker.
package poison
