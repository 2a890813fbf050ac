package tail

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// This file is about where reading starts on the first run: where Flume stopped, or at the files' ends.

// A flumePosition is an entry in the position file of Flume's TAILDIR source.
type flumePosition struct {
	Inode uint64 `json:"inode"`
	Pos   *int64 `json:"pos"`
	File  string `json:"file"`
}

func readFlumePositions(path string) ([]flumePosition, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read Flume's positions: %w", err)
	}
	positions, err := decodeFlumePositions(data)
	if err != nil {
		return nil, fmt.Errorf("%q is not a whole position file of Flume's TAILDIR source (%w): stop Flume, "+
			"which rewrites it in place, and name its positionFile", path, err)
	}
	return positions, nil
}

func decodeFlumePositions(data []byte) (positions []flumePosition, err error) {
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); len(data) == 0 { // Flume has read no file
		return nil, nil
	}
	if err := json.Unmarshal(data, &positions); err != nil {
		return nil, err
	}
	for i, p := range positions {
		if p.Inode == 0 || p.File == "" || p.Pos == nil || *p.Pos < 0 {
			return nil, fmt.Errorf("entry number %d needs an inode, a file, and a pos of 0 or more", i+1)
		}
	}
	return positions, nil
}

// importFlume takes on the files that Flume was reading, even those that have been renamed within their folders since.
func (c *scan) importFlume(positions []flumePosition) {
	selected := map[uint64]match{} // by inode number
	for _, m := range slices.Backward(c.matches) {
		selected[inodeOf(m.info).number] = m
	}
	for _, p := range positions {
		name := filepath.Clean(p.File)
		m, found := c.findInode(p.Inode, filepath.Dir(realPath(name)))
		matched, isMatched := selected[p.Inode]
		if isMatched && (found || matched.name == name) {
			m, found = matched, true
		} else if m.pattern = c.patterns.selecting(name); m.pattern == "" {
			continue
		}
		// Whatever now has that name, if not Flume's file, came after it.
		c.fromStart[name] = true
		if !found || c.owner(m) != nil {
			continue
		}
		candidate, err := c.openCandidate(m)
		if err != nil { // the scan meets it again
			continue
		} else if candidate.content.Size == 0 {
			candidate.close()
			continue
		}
		// Flume stops only at the end of a line. If that is not one, the file has been truncated or the inode reused.
		offset := *p.Pos
		if start, err := c.lineStart(candidate, min(offset, candidate.content.Size)); err != nil || start != offset {
			c.host.Logger().Warn("a file is not as Flume left it, and is read from its start", "path", m.name, "pos", offset)
			offset = 0
		}
		f := c.register(candidate, offset)
		f.Skipped = offset
		if !isMatched {
			f.Name = name
		}
	}
}

// lineStart returns where the line starts that is in progress at end. If that is far back, it returns end.
func (c *scan) lineStart(in *candidate, end int64) (int64, error) {
	from := max(0, end-chunkBytes) &^ 1 // UTF-16 is read in pairs
	data := make([]byte, end-from)
	if _, err := in.ReadAt(data, from); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	start := c.dialect.of(in.head).lastLineStart(data, from)
	if start == from && from > 0 {
		return end, nil
	}
	return start, nil
}
