package sink

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
)

// ShortHash returns 16 hexadecimal digits that stand for the parts. Claims and positions store such hashes, so the
// function must not change.
func ShortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// Absolute returns the absolute form of a path, or the path as it is if the working directory is gone.
func Absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// SameFile reports whether two paths lead to one existing file.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// expandedSet returns the expanded texts as one string that does not depend on their order.
func expandedSet(texts []conf.Text) string {
	return strings.Join(slices.Sorted(slices.Values(conf.EachText(texts, conf.Text.Expanded))), ",")
}
