// Package e2e tests the whole product as a user runs it: the real programs in separate processes, between real Kafka
// and real HBase. The tests that need those have the build tag "services".
package e2e
