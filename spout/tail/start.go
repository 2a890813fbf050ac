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

// This file decides where reading starts on the first run: where Flume stopped, or at the ends of the files.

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

// importFlume registers the files that Flume was reading, even if they have since been renamed within their folders.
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
		// Any other file that now has this name was created after Flume's file, and is read from its start.
		c.fromStart[name] = true
		if !found || c.owner(m) != nil {
			continue
		}
		candidate, err := c.openCandidate(m)
		if err != nil { // admit will get the same error and report it
			continue
		} else if candidate.content.Size == 0 {
			candidate.close()
			continue
		}
		// Flume stops only at a line end. If the offset is not one, the file was truncated or its inode was reused.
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

// lineStart returns the start of the line that contains the offset end. If that is over a chunk back, it returns end.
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
