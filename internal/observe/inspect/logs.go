package inspect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/wait"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	partBytes    = 256 << 10
	pollInterval = 200 * time.Millisecond
)

// Logs is the folder of one topology's logs on one host.
type Logs struct {
	Dir, Host string
	// Hide masks the secrets in a line.
	Hide func(string) string
}

var logName = regexp.MustCompile(`^worker-(\d{1,9})\.log(\.1)?$`)

// Read answers a request that has passed CheckLogs. A request without offsets gets the last lines of each log, and a
// request with offsets gets the lines after them. A log that appears later is sent from its start.
func (l Logs) Read(ctx context.Context, req *topov1.LogsRequest, send func(*topov1.LogsPart) error) error {
	readers := map[uint32]*logReader{}
	for past := len(req.GetOffsets()) == 0; ; past = false {
		workers, err := l.workers(req.GetWorkers())
		if err != nil {
			return err
		}
		behind := false
		for _, worker := range workers {
			if readers[worker] == nil {
				readers[worker] = &logReader{
					Logs: l, req: req, worker: worker, send: send, offset: req.GetOffsets()[worker], mark: req.GetMarks()[worker],
				}
			}
			more, err := readers[worker].read(ctx, past)
			if err != nil && ctx.Err() == nil {
				return err
			}
			behind = behind || more
		}
		if ctx.Err() != nil || !behind && (!req.GetFollow() || !wait.Sleep(ctx, pollInterval)) {
			return nil
		}
	}
}

// workers returns the indexes of the wanted workers that have a log.
func (l Logs) workers(wanted []uint32) (workers []uint32, _ error) {
	entries, err := os.ReadDir(l.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if match := logName.FindStringSubmatch(entry.Name()); match != nil {
			index, _ := strconv.Atoi(match[1]) // the pattern guarantees a number
			if Selects(wanted, uint32(index)) {
				workers = append(workers, uint32(index))
			}
		}
	}
	return slices.Compact(workers), nil
}

// logReader reads one worker's log for one request.
type logReader struct {
	Logs
	req    *topov1.LogsRequest
	worker uint32
	send   func(*topov1.LogsPart) error
	// offset and mark record how much of the log has been sent.
	offset int64
	mark   *topov1.LogMark
}

// read sends the past lines if past is set, and otherwise the next part. It reports whether more is ready to be read.
// It reopens the files on each call, because a send can block for any time and the log may be rotated meanwhile.
func (r *logReader) read(ctx context.Context, past bool) (more bool, _ error) {
	text, err := openLog(filepath.Join(r.Dir, fmt.Sprintf("worker-%d.log", r.worker)))
	if err != nil || len(text) == 0 { // an old log may be deleted at any time
		return false, err
	}
	defer text.close()
	s := &lineScanner{
		Logs: r.Logs, worker: r.worker, search: strings.ToLower(r.req.GetSearch()), after: r.req.GetAfter(), due: r.mark.GetDue(),
	}
	if past {
		return false, r.readPast(ctx, text, s)
	}

	start, found := text.find(r.offset, r.mark)
	part := &topov1.LogsPart{}
	if !found {
		part.Problem = fmt.Sprintf("the log of worker %d was rotated faster than it was read, so lines may be missing", r.worker)
	}
	s.position = start
	err = s.scan(ctx, text, start+partBytes, func(line *topov1.LogLine) { part.Lines = append(part.Lines, line) })
	if err != nil || found && s.position == start {
		return false, err
	}
	fillTimes(part.GetLines(), cmp.Or(s.first, text.modified()))
	return s.position >= start+partBytes, r.sendWithMark(part, text, s)
}

// readPast sends the last lines that the request asks for. A final part carries the offset, and says whether lines are
// missing. The size of the log bounds the memory used.
func (r *logReader) readPast(ctx context.Context, text logText, s *lineScanner) (err error) {
	want := int(r.req.GetTail())
	if s.search == "" || want == 0 {
		if s.position, err = startOfLast(text, want+1); err != nil {
			return err
		}
	}
	whole := s.position == 0
	if !whole { // skip the partial line, which could begin in the middle of a secret
		if _, size, err := readLine(bufio.NewReader(text.from(s.position))); err == nil {
			s.position += size
		}
	}

	var lines []*topov1.LogLine // keeps one extra line, to show whether any are left out
	err = s.scan(ctx, text, text.size(), func(line *topov1.LogLine) {
		lines = append(lines, line)
		if len(lines) > want+1 {
			lines[0], lines = nil, lines[1:]
		}
	})
	if err != nil {
		return err
	}
	fillTimes(lines, cmp.Or(s.first, text.modified()))
	if since := r.req.GetSince(); since != nil {
		from := since.AsTime().Truncate(time.Second) // the lines' timestamps may have only whole seconds
		lines = slices.DeleteFunc(lines, func(l *topov1.LogLine) bool { return l.GetTime().AsTime().Before(from) })
	}
	last := &topov1.LogsPart{More: len(lines) > want}
	lines = lines[max(0, len(lines)-want):]
	if whole && text[0].rotated && len(lines) < want {
		last.Gap = r.gap(s.first)
	}
	if err := SendLines(lines, r.send); err != nil {
		return err
	}
	return r.sendWithMark(last, text, s)
}

// gap returns a warning that rotation may have removed lines that the request asks for. It returns "" if the oldest
// remaining line is old enough to rule that out. A zero oldest means that the line's time is unknown.
func (r *logReader) gap(oldest time.Time) string {
	text := fmt.Sprintf("the log of worker %d on %s has been rotated, and no line is kept from before ", r.worker, r.Host)
	switch {
	case oldest.IsZero():
		return text + "the start of its rotated file"
	case r.req.GetSince() != nil && !oldest.After(r.req.GetSince().AsTime()):
		return ""
	}
	return text + oldest.Format(time.RFC3339)
}

func (r *logReader) sendWithMark(part *topov1.LogsPart, text logText, s *lineScanner) error {
	r.offset, r.mark = text.markAt(s.position)
	r.mark.Due = s.due
	part.Offsets, part.Marks = map[uint32]int64{r.worker: r.offset}, map[uint32]*topov1.LogMark{r.worker: r.mark}
	part.Searched = true
	return r.send(part)
}

// startOfLast returns a position that is followed by more than n line breaks, or 0 if there is none.
func startOfLast(text logText, n int) (start int64, _ error) {
	chunk := make([]byte, 64<<10)
	for start = text.size(); n >= 0 && start > 0; {
		piece := chunk[:min(start, int64(len(chunk)))]
		start -= int64(len(piece))
		read, err := io.ReadFull(text.from(start), piece)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) { // the log may have been truncated
			return 0, err
		}
		n -= bytes.Count(piece[:read], []byte{'\n'})
	}
	return start, nil
}

// SendLines sends lines that have already been searched, in parts of about partBytes.
func SendLines(lines []*topov1.LogLine, send func(*topov1.LogsPart) error) error {
	for len(lines) > 0 {
		n := 0
		for size := 0; n < len(lines) && size < partBytes; n++ {
			size += len(lines[n].GetText())
		}
		if err := send(&topov1.LogsPart{Lines: lines[:n], Searched: true}); err != nil {
			return err
		}
		lines = lines[n:]
	}
	return nil
}
