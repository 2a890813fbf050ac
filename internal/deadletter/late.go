package deadletter

import "errors"

// ErrLate is the cause of a dead letter whose value reached a window of event time after that window had closed.
// Event time never goes back, so a replay to the same window finds such a value late again.
var ErrLate = errors.New("the value is late")
