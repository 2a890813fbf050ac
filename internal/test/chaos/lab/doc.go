// Package lab makes a network of machines on one Linux host, for tests that cut it.
//
// Each machine is a network namespace with one address, joined by a veth pair to a router, which is a namespace too.
// A cut is a rule by which the router drops packets and tells no one, so the programs on both sides run on and learn of
// it only by their own time-outs. A proxy could not do that for connections whose ports the programs choose.
//
// The host's own network is never changed. The namespaces have no names, and end with their last process; [Confine]
// sees to it that no process outlives the test.
package lab
