package tail

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func (r *rig) wantSorted(lines []Record, want ...string) {
	r.Helper()
	slices.SortFunc(lines, func(a, b Record) int { return strings.Compare(a.Text, b.Text) })
	r.wantTexts(lines, slices.Sorted(slices.Values(want))...)
}

// saves are the ways in which programs replace the text of app.log.
var saves = map[string]func(r *rig, text string){
	"rsync": func(r *rig, text string) {
		r.put(".app.log.Ab3xYz", text)
		r.rename(".app.log.Ab3xYz", "app.log")
	},
	"in place": func(r *rig, text string) { r.put("app.log", text) },
	"with a backup by rename": func(r *rig, text string) {
		r.rename("app.log", "app.log~")
		r.put("app.log", text)
	},
	"with a backup by copy": func(r *rig, text string) {
		r.put("app.log.bak", r.text("app.log"))
		r.put("app.log", text)
	},
}

func TestOnlyNewAndChangedLinesOfASavedFileAreStored(t *testing.T) {
	for text, want := range map[string][]string{
		"a\nb\nc\nd\n":         nil,
		"a\nb\nc\nd\ne\nd\n":   {"e", "d"},
		"a\nchanged\nc\nd\n":   {"changed"},
		"a\nb\nc\nchanged\n":   {"changed"},
		"a\nc\nd\ne\n":         {"e"},
		"c\nd\ne\n":            {"e"},
		"first\na\nb\nc\nd\n":  {"first"},
		"a\r\nb\r\nc\r\nd\r\n": nil,
		"a\nb\nother\nlog\n":   {"a", "b", "other", "log"}, // a new run with the same banner
	} {
		for way, save := range saves {
			want := want
			if way == "rsync" && text == "a\nb\nc\nd\n" { // a new file with the same short text is a new period
				want = []string{"a", "b", "c", "d"}
			}
			t.Run(way+"/"+text, func(t *testing.T) {
				eachWay(t, func(r *rig, interrupt func()) {
					r.put("app.log", "a\nb\nc\nd\n")
					r.expect(0, "a", "b", "c", "d")
					interrupt()
					r.awaitClockTick()
					save(r, text)
					r.expect(0, want...)
					interrupt()
					r.append("app.log", "more\n")
					r.expect(0, "more")
					r.expect(time.Minute)
					r.expect(time.Minute)
					r.wantLost(0)
				})
			})
		}
	}
}

func TestALongerCopyKeepsTheOriginWhileItIsWrittenInPlace(t *testing.T) {
	r := newRig(t)
	lines, text := numbered("a", 50)
	r.put("app.log", text)
	old := r.expect(0, lines...)[0]
	for _, size := range []int{0, 300, 900} {
		r.put("app.log", text[:size])
		r.expect(time.Second)
	}
	r.put("app.log", text+"new\n")
	if r.expect(time.Second, "new")[0].Origin != old.Origin {
		t.Error("the origin has changed")
	}
}

func TestAWriterContinuesInTheFileThatSedReplaced(t *testing.T) {
	needProc(t)
	r := newRig(t)
	r.poll(0)
	r.f.diskIsShort = func(*openFile) bool { return false }
	r.put("app.log", "a\nb\nc\n")
	w := r.writer("app.log")
	r.expect(0, "a", "b", "c")
	saves["rsync"](r, "a\nB\nc\n")
	r.expect(0, "B")
	r.expect(time.Hour)
	_, err := w.WriteString("d\n")
	r.must(err)
	r.expect(0, "d")
}

func TestAnEditOfAFileThatWasStartedAtItsEnd(t *testing.T) {
	r := newRig(t)
	r.cfg.StartAtEnd = true
	r.put("app.log", "old 1\nold 2\nold 3\n")
	r.run()
	r.append("app.log", "a\nb\n")
	r.run("a", "b")
	saves["rsync"](r, "old 3\na\nb\nc\n")
	r.run("c")
}

func TestAPreallocatedFile(t *testing.T) {
	for _, wide := range []bool{false, true} {
		eachWay(t, func(r *rig, interrupt func()) {
			r.put("app.log", "")
			r.must(os.Truncate(r.path("app.log"), 32<<20))
			w, err := os.OpenFile(r.path("app.log"), os.O_WRONLY, 0)
			r.must(err)
			defer w.Close()
			size := 0
			write := func(text string) {
				if wide {
					r.cfg.Encoding = "utf-16le"
					text, _ = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text)
				}
				n, err := w.WriteString(text)
				r.must(err)
				size += n
				r.must(os.Chtimes(w.Name(), time.Time{}, r.started)) // writes to a mapping need not change the time
			}
			write("")
			r.expect(0)
			write("1\nha")
			r.expect(0, "1")
			r.expect(24 * time.Hour)
			interrupt()
			long := strings.Repeat("x", 300<<10)
			write("lf\n" + long + "\n")
			r.expect(0, "half", long)
			interrupt()
			write("last\n")
			r.must(w.Truncate(int64(size))) // as Log4j does when it closes the file
			r.expect(0, "last")
			r.expect(time.Hour)
			r.wantLost(0)
		})
	}
}

func TestPaddingThatAnEarlierReleaseTookForRead(t *testing.T) {
	r := newRig(t)
	const size = 8192
	r.put("app.log", "1\n"+strings.Repeat("\x00", size-2))
	r.run("1")
	s := storeIn(r.state)
	r.must(s.load())
	var err error
	s.Files[0].Offset = size
	s.Files[0].Content, err = takeFingerprint(strings.NewReader(r.text("app.log")), size)
	r.must(err)
	r.must(s.save(s.Files))
	r.downgrade()
	r.run()
	r.put("app.log", "1\n2\n"+strings.Repeat("\x00", size-4))
	r.run("2")
}
