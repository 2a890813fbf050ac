package deadletter

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/internal/encoding/stored"
)

// A sample is one segment, for a test to spoil.
type sample struct {
	dir, path string
	data      []byte
	starts    []int // of the header, of each letter, and of the end
}

func newSample(t *testing.T, letters []Letter) sample {
	s := sample{dir: t.TempDir(), starts: []int{0, headerBytes}}
	w := NewWriter(s.dir, 1<<40)
	for _, l := range letters {
		must(t, w.Append([]Letter{l}))
		s.starts = append(s.starts, int(w.segment.size))
	}
	must(t, w.Close())
	s.path = segmentPaths(t, s.dir)[0]
	var err error
	s.data, err = os.ReadFile(s.path)
	must(t, err)
	return s
}

func (s sample) replace(t *testing.T, parts ...[]byte) {
	must(t, os.WriteFile(s.path, slices.Concat(parts...), 0o600))
}

// partAt returns 0 for an offset in the header, and n for one in the nth letter.
func (s sample) partAt(offset int) int {
	n, _ := slices.BinarySearch(s.starts, offset+1)
	return n - 1
}

func (s sample) checkDamage(t *testing.T, offset int, want ...int) {
	t.Helper()
	got, errs := readAll(s.dir)
	damage, ok := errors.AsType[*DamageError](errors.Join(errs...))
	if !slices.Equal(got, want) || !ok || damage.Path != s.path || damage.Offset != int64(offset) {
		t.Fatalf("got letters %v and errors %v, want letters %v and damage at %d", got, errs, want, offset)
	}
}

func TestATailTornAnywhereHidesNothing(t *testing.T) {
	s := newSample(t, numbered(1, 2, 3))
	must(t, newWriter(t, s.dir).Append(numbered(4))) // the process after the crash
	for n := range s.data {
		s.replace(t, s.data[:n])
		whole := max(s.partAt(n)-1, 0)
		checkHolds(t, s.dir, append([]int{1, 2, 3}[:whole], 4)...)
	}
}

func TestATailOfZerosIsNoDamage(t *testing.T) {
	s := newSample(t, numbered(1))
	s.replace(t, s.data, make([]byte, 3*searchBytes))
	checkHolds(t, s.dir, 1)
	s.replace(t, make([]byte, len(s.data)))
	checkHolds(t, s.dir)
}

func TestAnyFlippedByteIsReportedAndCostsOneLetterAtMost(t *testing.T) {
	s := newSample(t, numbered(1, 2, 3))
	for i, b := range s.data {
		s.replace(t, s.data[:i], []byte{b ^ 0x40}, s.data[i+1:])
		part := s.partAt(i)
		s.checkDamage(t, s.starts[part], slices.DeleteFunc([]int{1, 2, 3}, func(n int) bool { return n == part })...)
	}
}

func TestBytesLostOrGainedInTheMiddle(t *testing.T) {
	letters := numbered(1, 2, 3)
	letters[1].Value = make([]byte, 5000)
	s := newSample(t, letters)
	second := s.starts[2]

	s.replace(t, s.data[:second+100], s.data[second+4000:]) // its length now points beyond the end of the file
	s.checkDamage(t, second, 1, 3)

	for gap := searchBytes - 10; gap < searchBytes+10; gap++ {
		s.replace(t, s.data[:second], make([]byte, gap), s.data[second:])
		s.checkDamage(t, second, 1, 2, 3)
	}
}

func TestATupleThatHoldsASegmentIsNotTakenForLetters(t *testing.T) {
	letters := numbered(1, 2)
	letters[0].Value = newSample(t, numbered(77)).data
	s := newSample(t, letters)
	s.data[headerBytes]++
	s.replace(t, s.data)
	s.checkDamage(t, headerBytes, 2)
}

func TestANewerSegmentIsRefused(t *testing.T) {
	s := newSample(t, numbered(1))
	s.replace(t, seal(binary.BigEndian.AppendUint32([]byte(magic), version+1), 0), s.data[headerBytes:])
	must(t, newWriter(t, s.dir).Append(numbered(2)))
	got, errs := readAll(s.dir)
	if !slices.Equal(got, []int{2}) || len(errs) != 1 || !errors.Is(errs[0], stored.ErrNewerVersion) {
		t.Errorf("got letters %v and errors %v", got, errs)
	}
}

func TestStrangersInTheFolder(t *testing.T) {
	s := newSample(t, numbered(1))
	must(t, os.WriteFile(filepath.Join(s.dir, "notes.txt"), []byte("ignored"), 0o600))
	must(t, os.WriteFile(filepath.Join(s.dir, "renamed"+suffix), s.data, 0o600))
	must(t, os.MkdirAll(filepath.Join(s.dir, segmentName{}.String(), "unreadable"), 0o700))
	got, errs := readAll(s.dir)
	if !slices.Equal(got, []int{1}) || len(errs) != 2 ||
		!strings.Contains(errs[0].Error(), "is a directory") || !strings.Contains(errs[1].Error(), "restore its name") {
		t.Errorf("got letters %v and errors %v", got, errs)
	}
}

// TestGolden pins the stored format. The first sample is from before letters had a nonce and stamps.
func TestGolden(t *testing.T) {
	const name = "0000000007000000000-0102030405060708-00000001.letters"
	const fields = "\x62ID\x6dabcdefghijklm" + "\x64Time\xc0\x741970-01-01T00:00:07Z" +
		"\x69Component\x61c" + "\x64Task\x07" + "\x65Input\x63a/b" + "\x64Type\x63int" +
		"\x65Error\x62no" + "\x65Value\x42\x01\x05"
	first := numbered(7)[0]
	first.ID, first.Component, first.Input, first.Type, first.Error = "abcdefghijklm", "c", "a/b", "int", "no"
	first.Value = []byte{1, 5}
	second := first
	second.Late, second.Nonce, second.Written = true, 9, &Stamp{"t", Moment{3, 4}, "s"}

	var segment []byte
	for _, sample := range []struct {
		frame, payload string
		want           Letter
	}{
		{"0000006527f5ff58ae226278", "\x01\xa8" + fields, first},
		{"000000b3d9efcfc577802c4e", "\x01\xac" + fields + "\x64Late\xf5" + "\x65Nonce\x09" + "\x67Written\xa3" +
			"\x68Timeline\x61t" + "\x66Moment\xa2\x67Attempt\x03\x68Barriers\x04" + "\x65Spout\x61s" + "\x68Replayed\xf6", second},
	} {
		head, err := hex.DecodeString("544f504f4445414400000001f0b14152" + "0102030405060708" + sample.frame)
		must(t, err)
		segment = append(head, sample.payload...)
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, name), segment, 0o600))
		if diff := cmp.Diff([]Letter{sample.want}, collect(t, Letters(dir))); diff != "" {
			t.Error(diff)
		}
	}

	n := segmentName{second.Time.UnixNano(), marker{1, 2, 3, 4, 5, 6, 7, 8}, 1}
	got, err := appendRecord(header(), n.marker, &second)
	if err != nil || !bytes.Equal(got, segment) || n.String() != name {
		t.Errorf("got %s: %x, %v\nwant %s: %x", n, got, err, name, segment)
	}
}

// The sample has the letters 1 to 3, of which the second is queued, as a release with no stamps left them.
func TestStoreAndQueueOfAnEarlierRelease(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/unstamped")))
	attempt := Timeline{ID: "t"}.Restored(1, nil)
	must(t, Settle(t.Context(), dir, attempt))
	checkHolds(t, dir, 1, 3)
	wantRemoved(t, 2)(Enqueue(t.Context(), dir, all))
	wantTasks(t, "replayed", replayAll(t, dir, attempt, 0, true), 1, 2, 3)
	checkHolds(t, QueueDir(dir))
}

// TestGoldenJSON pins the form in which letters are kept in Kafka, in both directions.
func TestGoldenJSON(t *testing.T) {
	const text = `{"id":"abcdefghijklm","time":"1970-01-01T00:00:07Z","component":"c","task":7,"input":"a/b","type":"int",` +
		`"error":"no","value":5,"stored":"AQU="}`
	var l Letter
	must(t, l.UnmarshalJSON([]byte(text)))
	if again, err := l.MarshalJSON(); string(again) != text || !bytes.Equal(l.Value, []byte{1, 5}) {
		t.Errorf("it is read as %+v, and written as %s, %v", l, again, err)
	}
}
