// Package chaos runs a whole cluster under load, breaks it in a seeded order, and checks what came out. It is all
// tests, with the build tag "services", for Linux. docs/internals/chaos.md says how to run it and how to read a failure.
//
// It has three parts, and none knows how another works:
//
//   - The cluster (cluster_test.go) is real processes, each machine of which is a network namespace from package lab.
//   - A fault (faults_test.go) breaks the cluster, says what must hold meanwhile, and repairs it.
//   - A workload (ledger_test.go, counts_test.go) is a topology, its load and its checker, which is in package audit.
//
// A run (run_test.go) joins them.
//
// The files named brokers are a second run of the same shape, in which Kafka breaks and the topologies run standalone.
package chaos
