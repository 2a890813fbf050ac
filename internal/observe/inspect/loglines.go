package inspect

// This file turns a log's text into the lines that a request asks for.

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/printable"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// A line is cut at maxLineBytes when it is sent, and only its first searchedLineBytes are searched.
	maxLineBytes      = 16 << 10
	searchedLineBytes = 1 << 20
)

// lineScanner reads the complete lines of a log, and picks those that match a request's search.
type lineScanner struct {
	Logs
	worker uint32
	search string // in lower case
	after  uint32

	position int64     // just after the last line that was read
	due      uint32    // how many lines of context remain to be picked after the last match
	time     time.Time // the latest timestamp that was read
	first    time.Time // the first timestamp that was read
}

// scan calls pick for each matching line until the text ends or the position reaches the limit. A line without a
// timestamp inherits that of the previous line, if there is one.
func (s *lineScanner) scan(ctx context.Context, text logText, limit int64, pick func(*topov1.LogLine)) error {
	rest := text.size() - s.position
	in := bufio.NewReaderSize(text.from(s.position), int(min(rest+1, searchedLineBytes)))
	for s.position < limit && ctx.Err() == nil {
		line, size, err := readLine(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.position += size
		if t, ok := timeOf(line); ok {
			s.time = t
		}
		if s.first.IsZero() {
			s.first = s.time
		}
		// Secrets are hidden first, so that a search cannot reveal one and cutting the line cannot leave half of one.
		shown := s.Hide(string(bytes.TrimRight(line, "\r\n")))
		switch {
		case s.search == "" || strings.Contains(strings.ToLower(shown), s.search):
			s.due = s.after
		case s.due > 0:
			s.due--
		default:
			continue
		}
		pick(s.newLine(shown))
	}
	return ctx.Err()
}

func (s *lineScanner) newLine(text string) *topov1.LogLine {
	if len(text) > maxLineBytes {
		text = fmt.Sprintf("%s… (cut at %d KiB)", strings.ToValidUTF8(text[:maxLineBytes], ""), maxLineBytes>>10)
	}
	line := &topov1.LogLine{Worker: s.worker, Host: s.Host, Text: printable.UTF8(text)}
	if !s.time.IsZero() {
		line.Time = timestamppb.New(s.time)
	}
	return line
}

// fillTimes sets the time of the lines that have none.
func fillTimes(lines []*topov1.LogLine, at time.Time) {
	for _, line := range lines {
		if line.GetTime() == nil {
			line.Time = timestamppb.New(at)
		}
	}
}

// readLine returns as much of the next line as fits the buffer, and the size of the whole line.
func readLine(in *bufio.Reader) (line []byte, size int64, err error) {
	line, err = in.ReadSlice('\n')
	size = int64(len(line))
	if errors.Is(err, bufio.ErrBufferFull) {
		line = slices.Clone(line)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		var rest []byte
		rest, err = in.ReadSlice('\n')
		size += int64(len(rest))
	}
	return line, size, err
}

// timeOf parses the timestamp with which package log and slog's text and JSON handlers start a line.
func timeOf(line []byte) (time.Time, bool) {
	const plain = "2006/01/02 15:04:05"
	for _, prefix := range []string{"time=", `{"time":"`} {
		if rest, ok := bytes.CutPrefix(line, []byte(prefix)); ok {
			t, err := time.Parse(time.RFC3339, string(rest[:max(0, bytes.IndexAny(rest, `" `))]))
			return t, err == nil && timestamppb.New(t).IsValid()
		}
	}
	if len(line) < len(plain) || line[4] != '/' {
		return time.Time{}, false
	}
	t, err := time.ParseInLocation(plain, string(line[:len(plain)]), time.Local)
	return t, err == nil && timestamppb.New(t).IsValid()
}
