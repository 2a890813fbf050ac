package deadletter

// QueueSpout is the name of the built-in spout with which each worker replays its host's queue of dead letters. No declared
// component can have this name.
const QueueSpout = "(replay)"
