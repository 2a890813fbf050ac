// Package privatepb is the code that is generated from proto/topo/private: the services between Topo's own processes,
// and the values that they keep in etcd and on disk. No user calls them, but processes of different releases meet
// during an upgrade, so they change only in ways that protobuf keeps compatible.
package privatepb
