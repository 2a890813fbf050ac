package sim

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// logBuffer keeps the workers' logs and the simulation's own, with the fake time of each line.
type logBuffer struct {
	began time.Time
	mu    sync.Mutex
	lines []string
}

func (l *logBuffer) printf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf("%8.3f ", time.Since(l.began).Seconds())+fmt.Sprintf(format, args...))
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.printf("  %s", line[:len(line)-1])
	return len(line), nil
}

func (l *logBuffer) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == "stack" {
			return slog.Attr{}
		}
		return a
	}}))
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}
