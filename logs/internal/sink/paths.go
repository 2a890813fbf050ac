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

func ShortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// Absolute returns the path as it is if there is no working directory.
func Absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func expandedSet(texts []conf.Text) string {
	var values []string
	for _, t := range texts {
		values = append(values, t.Expanded())
	}
	slices.Sort(values)
	return strings.Join(values, ",")
}

func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
