package program

import (
	"io"
	"os"
	"slices"
	"strings"
)

// LastOutput returns the end of what a process has written to the file at path since the offset from: a screenful
// of valid UTF-8, or nothing if the file cannot be read.
//
// When Go crashes it gives the cause first and then the stacks, which can run to many screens. So a crash near the
// end is shown from its start.
func LastOutput(path string, from int64) string {
	const (
		window   = 256 << 10
		maxLines = 30
		maxBytes = 8 << 10
	)
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return ""
	}
	if from > size { // the file has been rotated
		from = 0
	}
	data, _ := io.ReadAll(io.NewSectionReader(f, max(from, size-window), window))
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")

	var text string
	if crash := slices.IndexFunc(lines, startsCrash); crash >= 0 {
		first := max(0, crash-3)
		text = strings.Join(lines[first:min(len(lines), first+maxLines)], "\n")
		text = text[:min(len(text), maxBytes)]
	} else {
		text = strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
		text = text[max(0, len(text)-maxBytes):]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func startsCrash(line string) bool {
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") ||
		strings.HasPrefix(line, "SIGSEGV: ") || strings.HasPrefix(line, "SIGABRT: ")
}
