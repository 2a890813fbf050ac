package engine

// CheckpointStore returns the URL of the topology's checkpoints and the id of its state, or "" if it has no state.
func (t *Task) CheckpointStore() (url, stateID string) {
	if !t.worker.checkpointed() {
		return "", ""
	}
	return t.worker.cfg.CheckpointStore, t.worker.cfg.Attempt.From.StateID
}
