// Package sim tests the data plane by seeded simulation. It has only tests, and docs/internals/chaos.md says how to run them.
//
// A seed draws a scenario: a graph, its input, its faults, and a script of incidents (scenario_test.go, draw_test.go).
// Real workers run that graph in a testing/synctest bubble (cluster_test.go), joined by streams and a checkpoint store
// that are in memory (pipe_test.go, store_test.go). A director plays the script (director_test.go). What the run leaves
// behind is then compared with a calculation in one goroutine (oracle_test.go, check_test.go).
//
// The scenario is drawn before the run starts. Every later choice is a hash of the seed and of what it is about, such as
// a record and its try, so no goroutine takes another's random numbers. Only the order of goroutines is left to chance.
package sim
