// Package bench holds the engine's benchmarks. Each runs a whole topology on its defaults, with acks, and checks that
// every root was processed and acked. docs/reference/performance.md has the figures.
package bench
