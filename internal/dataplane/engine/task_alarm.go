package engine

import "time"

// alarm is a reusable timer that keeps the earliest of the times that it is set to. Its owner clears at when it has rung.
type alarm struct {
	ring  func()
	timer *time.Timer
	at    time.Duration // by the worker's clock; zero if the alarm is not set
}

// set schedules ring for the given time, unless it is already due sooner. A zero time is ignored.
func (a *alarm) set(at time.Duration, w *Worker) {
	if at == 0 || a.at != 0 && a.at <= at {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at-w.now(), a.ring)
	} else {
		a.timer.Reset(at - w.now())
	}
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
