// Package compare is the driver of `make bench`. It runs each workload on Topo, on Storm, on Flink and on a bare limit,
// in turn, checks every run's output, and prints the figures. docs/internals/benchmarks.md has the method.
//
// A subject is one system running one workload, in processes of its own, which report through package probe. The
// driver reads their CPU time and their memory from the kernel, so it needs Linux.
package compare
