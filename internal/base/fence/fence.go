// Package fence holds the one error by which a component tells the cluster that its worker may have been replaced.
package fence

import "errors"

// ErrDisplaced is wrapped by the error that ends a worker when an external system has given a task's place to another
// process. Kafka does that when a second member joins with the same instance id.
//
// One of the two processes is out of date, and neither knows which. If both were simply restarted, they would displace
// each other for ever. So a supervisor restarts such a worker only after etcd has confirmed that it is still assigned.
var ErrDisplaced = errors.New("another process has taken this task's place")
