package tail

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A history is a program that logs, the tools that handle its files, an agent that stops at random, and a sink.
type history struct {
	*rig
	rand *rand.Rand
	log  []string // the steps so far

	extension string
	padding   string
	written   int
	rest      string   // of a line that is half written
	rotated   []string // the extension of app.log.1, app.log.2 and so on
	finish    func()   // the next step of a rotation or a compression

	seen     map[string]bool // the lines that a file held while the agent looked
	stored   map[string]map[[2]uint64]bool
	doubtful map[string]bool // lines that may be stored twice, see edit
	backedUp []string
	atRisk   []string // lines that were not settled when their file was edited
	unsaved  []string // lines that have been stored since the positions were last known to be saved
}

// Whatever is done to a log, and whenever the agent stops, no line is stored twice, each line that the files hold at the
// end is stored, and each other line that the agent could have seen is stored or counted as lost.
// TOPO_TEST_SEED repeats one history.
func TestEachLineIsStoredOnceOrCountedAsLost(t *testing.T) {
	eachHistory(t, func(h *history) {
		h.play()
		h.check()
	})
}

// However a log with the same text in each period is rotated, and whenever the agent stops, there are as many rows as
// lines were written.
func TestEachOfManyIdenticalLinesIsStoredOnce(t *testing.T) { eachHistory(t, (*history).playIdentical) }

func eachHistory(t *testing.T, test func(*history)) {
	first, seeds := 1, 40
	if os.Getenv("TOPO_TEST_LONG") != "" {
		seeds = 3000
	}
	if seed, err := strconv.Atoi(os.Getenv("TOPO_TEST_SEED")); err == nil {
		first, seeds = seed, 1
	}
	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := &history{
				rig: newRig(t), rand: rand.New(rand.NewPCG(uint64(seed), 0)),
				seen: map[string]bool{}, stored: map[string]map[[2]uint64]bool{}, doubtful: map[string]bool{},
			}
			test(h)
			if t.Failed() {
				t.Logf("%v %v: %s", h.cfg.Paths, h.cfg.Exclude, strings.Join(h.log, ", "))
			}
		})
	}
}

func (h *history) pick(choices string) string {
	all := strings.Fields(choices)
	return all[h.rand.IntN(len(all))]
}

func (h *history) play() {
	h.cfg.Paths, h.extension = []string{h.path(h.pick("app.log app.log*"))}, h.pick(".gz .zst")
	if h.rand.IntN(2) == 0 {
		h.cfg.Exclude = []string{"*" + h.extension}
	}
	steps := "write write write write half rename copytruncate compress finish finish poll poll poll read read ack crash stop"
	if kind := h.rand.IntN(3); kind > 0 { // a file of a few bytes cannot be told from another with the same text
		h.padding = strings.Repeat(".", tailBytes)
		if kind == 2 {
			h.padding += "12:00:00"
		}
		steps += " write write replace backup edit edit truncate expire"
	}
	h.append("app.log", "")
	h.poll(0)
	for range 60 {
		h.skipped += time.Millisecond
		step := h.pick(steps)
		h.log = append(h.log, step)
		h.step(step)
	}
	h.finishAll()
	for _, pause := range []time.Duration{0, lineWait, time.Minute, time.Minute} {
		h.store(h.take(pause))
		h.ackAll()
	}
}

func (h *history) playIdentical() {
	h.cfg.Paths, h.extension = []string{h.path(h.pick("app.log app.log*"))}, h.pick(".gz .zst")
	_, job := numbered("job", 15)
	text := []string{"ok\n", probes(20), job}[h.rand.IntN(3)]
	rotation := h.pick("rename copytruncate")
	h.log = append(h.log, fmt.Sprintf("%.10q", text))
	h.started = time.Now().Add(-24 * time.Hour) // so that an archive is older than its inode, as with logrotate
	h.put("app.log", "")
	h.needBirthTimes("app.log")
	h.poll(0)
	for range 40 {
		h.skipped += time.Millisecond
		step := h.pick("write write write rotate rotate compress expire poll poll read ack crash stop")
		h.log = append(h.log, step)
		if step == "rotate" || step == "compress" { // the new file may get the inode of a deleted one
			h.awaitClockTick()
		}
		switch step {
		case "write":
			h.append("app.log", text)
			h.touch("app.log")
			h.written += strings.Count(text, "\n")
		case "rotate":
			h.log = append(h.log, rotation)
			h.step(rotation)
		case "expire": // only what has been read
			h.store(h.settle())
			h.poll(saveEvery)
			h.step(step)
		default:
			h.step(step)
		}
		h.finishAll()
	}
	h.store(h.settle())
	rows := 0
	for _, ids := range h.stored {
		rows += len(ids)
	}
	if rows != h.written {
		h.Errorf("%d lines were written, and %d are stored", h.written, rows)
	}
}

func (h *history) step(step string) {
	switch step {
	case "write", "half":
		h.write(step == "half")
	case "poll":
		h.lookAround()
	case "finish":
		if next := h.finish; next != nil {
			h.finish = nil
			next()
		}
	case "read", "ack", "crash", "stop":
		h.runAgent(step)
	default:
		h.finishAll() // the tools take turns
		h.handleFiles(step)
	}
}

func (h *history) finishAll() {
	for h.finish != nil {
		h.step("finish")
	}
	h.endLine()
}

func (h *history) runAgent(step string) {
	if step == "crash" || step == "stop" {
		h.doubt(h.atRisk)
	}
	switch {
	case h.f == nil:
		h.lookAround()
	case step == "read":
		h.store(h.readChunks(1 + h.rand.IntN(3)))
	case step == "ack":
		h.ackAll()
	case step == "crash":
		h.crash()
	default:
		h.must(h.stop())
	}
}

func (h *history) handleFiles(step string) {
	text := h.text("app.log")
	if step == "truncate" || step == "expire" || step == "edit" { // a backup that outlives its original is a log of its own
		h.doubt(h.backedUp)
	}
	switch {
	case step == "compress":
		h.compressOne()
	case step == "expire" && len(h.rotated) > 0:
		h.remove(h.rotatedName(len(h.rotated) - 1))
		h.rotated = h.rotated[:len(h.rotated)-1]
	case text == "":
	case step == "rename":
		h.shift()
		h.rename("app.log", "app.log.1")
		h.put("app.log", "")
	case step == "copytruncate":
		h.shift()
		h.put("app.log.1", text)
		h.finish = func() { h.put("app.log", "") }
	case step == "truncate":
		h.put("app.log", "")
	case step == "replace":
		h.replace(text + h.nextLine())
	case step == "backup":
		h.put(fmt.Sprint("app.log.bak", h.written), text)
		h.backedUp = slices.AppendSeq(h.backedUp, strings.Lines(text))
	case step == "edit":
		h.edit(slices.Collect(strings.Lines(text)))
	}
}

func (h *history) doubt(lines []string) {
	for _, line := range lines {
		h.doubtful[line] = true
	}
}

func (h *history) nextLine() string {
	h.written++
	return fmt.Sprintf("line %d %sx\n", h.written, h.padding)
}

func (h *history) write(half bool) {
	h.endLine()
	line := h.nextLine()
	if half && h.finish == nil {
		line, h.rest = line[:len(line)-2], line[len(line)-2:]
	}
	h.append("app.log", line)
	h.touch("app.log")
}

func (h *history) endLine() {
	if h.rest != "" {
		h.append("app.log", h.rest)
		h.touch("app.log")
		h.rest = ""
	}
}

// replace saves a log as rsync does. One with no timestamps is saved in place, because it would be read in full if a
// second save happened to reuse its inode.
func (h *history) replace(text string) {
	if !timestamp.MatchString(h.padding) {
		h.put("app.log", text)
		return
	}
	h.put("next", text)
	h.rename("next", "app.log")
}

// edit changes or deletes a line, or drops the first. An edited file is recognised by the lines that were acked. Those
// that were stored, and whose acks a crash undoes, are read again from the edited file.
func (h *history) edit(lines []string) {
	settled := slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return h.stored[line] == nil || slices.Contains(h.unsaved, line)
	})
	if len(settled) < 4 {
		h.catchUp()
		return
	}
	for _, line := range lines {
		if !slices.Contains(settled, line) {
			h.atRisk = append(h.atRisk, line)
		}
	}
	switch i := 1 + h.rand.IntN(2); h.pick("change delete trim") {
	case "change":
		lines[i] = h.nextLine()
	case "delete":
		lines = slices.Delete(lines, i, i+1)
	default:
		lines = lines[1:]
	}
	if text := strings.Join(lines, ""); h.rand.IntN(2) == 0 {
		h.replace(text)
	} else {
		h.put("app.log", text)
	}
	if h.f == nil {
		h.doubt(h.atRisk)
	}
	h.unsaved = append(h.unsaved, settled...) // so that the agent sees one edit before the next
}

// catchUp lets the agent store all that it can, and save its positions.
func (h *history) catchUp() {
	h.lookAround()
	h.store(h.take(0))
	h.ackAll()
	h.poll(saveEvery)
	h.unsaved, h.atRisk = nil, nil
}

func (h *history) rotatedName(i int) string { return fmt.Sprint("app.log.", i+1, h.rotated[i]) }

// shift makes room for a new app.log.1.
func (h *history) shift() {
	for i, extension := range slices.Backward(h.rotated) {
		h.rename(h.rotatedName(i), fmt.Sprint("app.log.", i+2, extension))
	}
	h.rotated = slices.Insert(h.rotated, 0, "")
}

// compressOne writes the first half of an archive. The second step writes the rest, and the third deletes the file.
func (h *history) compressOne() {
	i := slices.Index(h.rotated, "")
	if i < 0 {
		return
	}
	name := h.rotatedName(i)
	archive := pack(h, h.extension, h.text(name))
	half := h.rand.IntN(len(archive) + 1)
	h.put(name+h.extension, archive[:half])
	h.finish = func() {
		h.append(name+h.extension, archive[half:])
		h.keepTime(name, name+h.extension)
		h.finish = func() {
			h.remove(name)
			h.rotated[i] = h.extension
		}
	}
}

func (h *history) lookAround() {
	h.poll(time.Duration(h.rand.IntN(3)) * time.Second / 2)
	// A crash would undo what it has not saved, and it does not look into an edited file that has to wait.
	if h.f.dirty || slices.ContainsFunc(h.f.files, func(f *file) bool { return f.edited && !f.superseded }) {
		return
	}
	for line := range strings.Lines(h.text("app.log")) {
		h.seen[line] = strings.HasSuffix(line, "\n")
	}
}

func (h *history) store(records []Record) {
	for _, r := range records {
		line := r.Text + "\n"
		if h.stored[line] == nil {
			h.stored[line] = map[[2]uint64]bool{}
		}
		h.stored[line][[2]uint64{r.Origin, uint64(r.Offset)}] = true
		h.unsaved = append(h.unsaved, line)
	}
}

func (h *history) check() {
	for line, ids := range h.stored {
		if len(ids) > 1 && !h.doubtful[line] {
			h.Errorf("%.12q is stored %d times", line, len(ids))
		}
	}
	paths, _ := filepath.Glob(h.path("app.log*"))
	for _, path := range paths {
		for line := range strings.Lines(h.text(filepath.Base(path))) {
			if h.stored[line] == nil && (!isBackupName(path) || h.cfg.PatternOf(path) != "") {
				h.Errorf("%.12q of %s is not stored", line, path)
			}
		}
	}
	var missing, onRecord int64
	for line, whole := range h.seen {
		if whole && h.stored[line] == nil {
			missing += int64(len(line))
			if half := line[:len(line)-2]; h.stored[half+"\n"] != nil { // its file was gone before the rest was read
				missing -= int64(len(half))
			}
		}
	}
	h.must(h.stop())
	offsets := map[uint64]map[uint64]bool{}
	for _, ids := range h.stored {
		for id := range ids {
			if offsets[id[0]] == nil {
				offsets[id[0]] = map[uint64]bool{}
			}
			offsets[id[0]][id[1]] = true
		}
	}
	for _, f := range h.inventory() {
		acked := int64(0)
		for offset := range offsets[f.Origin] {
			if int64(offset) < f.Acked {
				acked++
			}
		}
		if f.Count > acked {
			h.Errorf("%d records of %s are counted, and %d are stored before its position", f.Count, f.Name, acked)
		}
		for _, lost := range f.Lost {
			onRecord += lost.To - lost.From
		}
	}
	if counted := int64(h.lost.Load()); counted < missing || onRecord < missing || h.padding == "" && onRecord > 0 && !h.dropsLines() {
		h.Errorf("%d bytes are missing, %d are counted as lost, and %d are on record", missing, counted, onRecord)
	}
}

// dropsLines reports whether some line was written between a copying and its truncation.
func (h *history) dropsLines() bool {
	paths, _ := filepath.Glob(h.path("app.log*"))
	lines := 0
	for _, path := range paths {
		lines += strings.Count(h.text(filepath.Base(path)), "\n")
	}
	return lines < h.written
}
