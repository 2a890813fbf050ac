// Package e2e tests the whole product as a user runs it: the real programs in separate processes, between real Kafka
// and real HBase. The Kafka connectors also meet an old broker and a restarting one here, in topologies that run in
// the test's own process. The tests that need servers have the build tag "services".
package e2e
