package poison

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/base/printable"
)

const (
	// Memory counts as growing if it has gained growthBytes during an isolated run or, outside such a run, over the
	// last one or two growthPeriods.
	growthBytes  = 16 << 20
	growthPeriod = 5 * time.Second
)

// memoryWatch tracks the resident memory, to distinguish an out-of-memory kill from a kill by an operator.
type memoryWatch struct {
	statm      *os.File // nil where there is no such file
	base, next int
	movedAt    time.Duration
}

func newMemoryWatch() memoryWatch {
	var w memoryWatch
	w.statm, _ = os.Open("/proc/self/statm") // without it, memory never seems to grow
	w.reset(0)
	return w
}

func (w *memoryWatch) residentBytes() int {
	var buf [128]byte
	n, _ := w.statm.ReadAt(buf[:], 0) // the read is always short
	fields := bytes.Fields(buf[:n])
	if len(fields) < 2 {
		return 0
	}
	pages, _ := strconv.Atoi(string(fields[1]))
	return pages * os.Getpagesize()
}

func (w *memoryWatch) reset(now time.Duration) {
	w.base = w.residentBytes()
	w.next, w.movedAt = w.base, now
}

func (w *memoryWatch) growing(now time.Duration, isIsolated bool) bool {
	resident := w.residentBytes()
	if !isIsolated && now-w.movedAt >= growthPeriod {
		w.base, w.next, w.movedAt = w.next, resident, now
	}
	return resident-w.base >= growthBytes
}

// oomKills returns how many processes the kernel has killed for lack of memory, or 0 if that is unknown.
func oomKills() (n int) {
	stats, _ := os.ReadFile("/proc/vmstat") // only Linux has it
	_, rest, _ := strings.Cut(string(stats), "\noom_kill ")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// captureCrash has the Go runtime copy its report of a fatal error or a panic to a file.
func captureCrash(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close() // the runtime keeps a duplicate
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}

// readCrash returns the line of a crash report that says what happened, or "" if there is no report.
func readCrash(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	const most = 1024
	head, _ := io.ReadAll(io.LimitReader(file, most+1)) // whatever can be read will do
	first, _, _ := strings.Cut(strings.TrimSpace(printable.Clip(string(head), most)), "\n")
	if strings.HasPrefix(first, "runtime stack:") || strings.HasPrefix(first, "goroutine ") {
		return "a fatal error of the Go runtime, such as a stack overflow or a lack of memory" // the runtime names the cause only on stderr
	}
	return strings.ToValidUTF8(first, "")
}

// programHash identifies the executable. It is 0 if that cannot be read.
func programHash() uint64 {
	path, _ := os.Executable() // if this fails, so does Open
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	hash := xxhash.New()
	if _, err := io.Copy(hash, file); err != nil {
		return 0
	}
	return hash.Sum64()
}
