package inspect

import (
	"bufio"
	"bytes"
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

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	maxLineBytes = 16 << 10
	// maxPastBytes is how far back in a log past lines are looked for.
	maxPastBytes = 8 << 20
	partBytes    = 256 << 10
	lookEvery    = 200 * time.Millisecond
)

// Logs is the folder of one topology's logs on one host. A log is emptied when it is rotated, and its older half then
// has the suffix ".1", with each line at the offset that it had unless the log had grown very large.
type Logs struct {
	Dir, Host string
	// Hide takes the secrets out of a line.
	Hide func(string) string
}

var logFile = regexp.MustCompile(`^worker-(\d{1,9})\.log$`)

// Read answers a request that has passed CheckLogs. It gives each log from the request's offset, or else its past lines.
// A log that appears while it follows is given whole.
func (l Logs) Read(ctx context.Context, req *topov1.LogsRequest, send func(*topov1.LogsPart) error) error {
	places := map[uint32]place{}
	for worker, offset := range req.GetOffsets() {
		places[worker] = place{offset: max(offset, 0)}
	}
	for first := true; ; first = false {
		entries, err := os.ReadDir(l.Dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			match := logFile.FindStringSubmatch(entry.Name())
			if match == nil {
				continue
			}
			index, _ := strconv.Atoi(match[1]) // the pattern has checked it
			r := logReader{Logs: l, path: filepath.Join(l.Dir, entry.Name()), worker: uint32(index), send: send}
			if !Selects(req.GetWorkers(), r.worker) {
				continue
			}
			var known bool
			if r.place, known = places[r.worker]; first && !known {
				err = r.readPast(req)
			} else {
				err = r.readOn()
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) { // an old log may be deleted at any time
				return err
			}
			places[r.worker] = r.place
		}
		if !req.GetFollow() {
			return nil
		}
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return nil
		}
	}
}

var errRotated = errors.New("the log has been rotated")

// place is how far a log has been dealt with. The last line tells a log that has been rotated, and has grown again, from
// one that has only grown.
type place struct {
	offset int64  // just after that line
	lineAt int64  // where it starts
	line   []byte // its first bytes, if they are known
}

// pass moves on over a line of some size, of which at least the start is given.
func (p *place) pass(line []byte, size int64) {
	p.lineAt, p.offset, p.line = p.offset, p.offset+size, append(p.line[:0], line[:min(len(line), 256)]...)
}

func (p *place) isIn(f *os.File) bool {
	there := make([]byte, len(p.line))
	n, _ := f.ReadAt(there, p.lineAt) // too few bytes are answer enough
	return bytes.Equal(there[:n], p.line)
}

// logReader reads one log once.
type logReader struct {
	Logs
	path   string
	worker uint32
	send   func(*topov1.LogsPart) error
	place
}

// readPast sends the last lines of the log. The offset goes with the last part only.
func (r *logReader) readPast(req *topov1.LogsRequest) error {
	want := int(req.GetTail())
	lines, end, whole, err := r.lastLines(r.path, want)
	if err != nil {
		return err
	}
	if whole && len(lines) < want {
		older, _, _, _ := r.lastLines(r.path+".1", want-len(lines)) // there may be none
		lines = append(older, lines...)
	}
	if since := req.GetSince(); since != nil {
		from := since.AsTime().Truncate(time.Second) // as the lines' times may be
		lines = slices.DeleteFunc(lines, func(l *topov1.LogLine) bool { return l.GetTime().AsTime().Before(from) })
	}
	if err := SendLines(lines, r.send); err != nil {
		return err
	}
	r.place = end
	return r.send(&topov1.LogsPart{Offsets: map[uint32]int64{r.worker: end.offset}})
}

// lastLines returns up to want lines from the end of a file, where they end, and whether it has read from its start.
func (r *logReader) lastLines(path string, want int) (lines []*topov1.LogLine, end place, whole bool, err error) {
	f, info, err := openLog(path)
	if err != nil {
		return nil, end, false, err
	}
	defer f.Close()
	var data []byte
	var start int64
	for window := int64(64 << 10); ; window *= 2 {
		start = max(0, info.Size()-window)
		if data, err = io.ReadAll(io.NewSectionReader(f, start, window)); err != nil {
			return nil, end, false, err
		}
		if start == 0 || window >= maxPastBytes || bytes.Count(data, []byte{'\n'}) > want {
			break
		}
	}
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	last := bytes.LastIndexByte(data[:max(len(data)-1, 0)], '\n') + 1
	end.offset = start + int64(last)
	end.pass(data[last:], int64(len(data)-last))
	if start > 0 || path != r.path { // it may begin within a line, and so within a secret
		_, data, _ = bytes.Cut(data, []byte{'\n'})
	}

	// A line without a time has that of the one before it. Those at the very start have that of the first to have one.
	at, skip := info.ModTime(), bytes.Count(data, []byte{'\n'})-want
	for line := range bytes.Lines(data) {
		if t, ok := timeOf(line); ok {
			at = t
			break
		}
	}
	for line := range bytes.Lines(data) {
		if t, ok := timeOf(line); ok {
			at = t
		}
		if skip--; skip < 0 {
			lines = append(lines, r.newLine(line, at))
		}
	}
	return lines, end, start == 0, nil
}

// readOn sends the whole lines that follow the place. If the log has been rotated, the first are in its older half.
func (r *logReader) readOn() error {
	if err := r.readFrom(r.path); !errors.Is(err, errRotated) {
		return err
	}
	err := r.readFrom(r.path + ".1")
	if r.place = (place{}); errors.Is(err, errRotated) || errors.Is(err, fs.ErrNotExist) {
		return r.send(&topov1.LogsPart{
			Problem: fmt.Sprintf("the log of worker %d was rotated faster than it was read, so lines may be missing", r.worker),
			Offsets: map[uint32]int64{r.worker: 0},
		})
	}
	return err
}

// readFrom sends a file's whole lines from the place to where it ends now.
func (r *logReader) readFrom(path string) error {
	f, info, err := openLog(path)
	if err != nil {
		return err
	}
	defer f.Close()
	for at, more := info.ModTime(), true; more; {
		if info.Size() < r.offset || !r.isIn(f) { // for each part, since a send may wait for any time
			return errRotated
		}
		if r.offset == info.Size() {
			return nil
		}
		in := bufio.NewReaderSize(io.NewSectionReader(f, r.offset, info.Size()-r.offset), 4*maxLineBytes)
		part := &topov1.LogsPart{}
		for from := r.offset; r.offset-from < partBytes; {
			line, size, err := readLine(in)
			if more = err == nil; errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			if t, ok := timeOf(line); ok {
				at = t
			}
			part.Lines = append(part.Lines, r.newLine(line, at))
			r.pass(line, size)
		}
		if part.Offsets = map[uint32]int64{r.worker: r.offset}; len(part.GetLines()) > 0 {
			if err := r.send(part); err != nil {
				return err
			}
		}
	}
	return nil
}

// readLine returns as much of the next line as the buffer holds, and the size of all of it.
func readLine(in *bufio.Reader) (line []byte, size int64, err error) {
	line, err = in.ReadSlice('\n')
	if size = int64(len(line)); errors.Is(err, bufio.ErrBufferFull) {
		line = slices.Clone(line)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		var rest []byte
		rest, err = in.ReadSlice('\n')
		size += int64(len(rest))
	}
	return line, size, err
}

func openLog(path string) (*os.File, fs.FileInfo, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

// newLine hides secrets before it cuts, so that no cut leaves the half of one.
func (r *logReader) newLine(line []byte, at time.Time) *topov1.LogLine {
	text := r.Hide(string(bytes.TrimRight(line, "\r\n")))
	if len(text) > maxLineBytes {
		text = fmt.Sprintf("%s… (cut at %d KiB)", strings.ToValidUTF8(text[:maxLineBytes], ""), maxLineBytes>>10)
	}
	return &topov1.LogLine{Time: timestamppb.New(at), Worker: r.worker, Host: r.Host, Text: validText(text)}
}

// timeOf reads the time with which package log and both handlers of slog start a line.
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

// SendLines sends lines in parts of a modest size.
func SendLines(lines []*topov1.LogLine, send func(*topov1.LogsPart) error) error {
	for len(lines) > 0 {
		n := 0
		for size := 0; n < len(lines) && size < partBytes; n++ {
			size += len(lines[n].GetText())
		}
		if err := send(&topov1.LogsPart{Lines: lines[:n]}); err != nil {
			return err
		}
		lines = lines[n:]
	}
	return nil
}
