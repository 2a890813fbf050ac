// Package fence holds the one error by which a component tells the cluster that its worker may have been replaced.
package fence

import "errors"

// ErrDisplaced is within the error that ends a worker when an outside system has given this task's place to
// another process: Kafka to a member with the same instance id, say.
//
// One of the two is out of date, and neither knows which. If both were simply restarted they would displace each
// other for ever. So a supervisor restarts such a worker only once etcd has confirmed that it is still assigned.
var ErrDisplaced = errors.New("another process has taken this task's place")
