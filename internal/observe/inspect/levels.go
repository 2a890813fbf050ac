package inspect

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// levels holds the log levels with which operators have overridden the program's own.
type levels struct {
	mu sync.Mutex // serializes writers
	// set maps a component, or "" for the whole worker, to its override. The map is copied on write.
	set atomic.Pointer[map[string]override]
}

type override struct {
	level slog.Level
	until time.Time
}

func (l *levels) apply(req *topov1.LogLevelRequest) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	set := map[string]override{}
	if old := l.set.Load(); old != nil && req.GetComponent() != "" {
		maps.Copy(set, *old)
	}
	delete(set, req.GetComponent())
	if req.GetLevel() != Reset {
		o := override{until: time.Now().Add(req.GetDuration().AsDuration())}
		if err := o.level.UnmarshalText([]byte(req.GetLevel())); err != nil {
			return err
		}
		set[req.GetComponent()] = o
	}
	l.set.Store(&set)
	return nil
}

// of returns the level override that currently applies to a component, if there is one.
func (l *levels) of(component string) (slog.Level, bool) {
	if set := l.set.Load(); set != nil {
		for _, key := range [...]string{component, ""} {
			if o, ok := (*set)[key]; ok && time.Now().Before(o.until) {
				return o.level, true
			}
		}
	}
	return 0, false
}

// leveled wraps the program's handler and applies the overrides. It recognizes a task's logger by the attribute
// "component".
type leveled struct {
	slog.Handler
	levels    *levels
	component string
}

func (h leveled) Enabled(ctx context.Context, level slog.Level) bool {
	if least, ok := h.levels.of(h.component); ok {
		return level >= least
	}
	return h.Handler.Enabled(ctx, level)
}

func (h leveled) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		if a.Key == "component" && h.component == "" {
			h.component = a.Value.String()
		}
	}
	h.Handler = h.Handler.WithAttrs(attrs)
	return h
}

func (h leveled) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}
