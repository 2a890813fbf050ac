package tail

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

const trace = `2026-03-14 09:03:24 [a.Shop]-[ERROR] no order
org.example.Orders$MissingException: order 7

	at org.example.Orders.find(Orders.java:41)
	Suppressed: java.io.IOException
		... 1 more
Caused by: java.lang.OutOfMemoryError
	... 12 common frames omitted`

func TestLines(t *testing.T) {
	long := strings.Repeat("x", 2<<20)
	limit3, java := Config{MaxRecordBytes: 3}, Config{StartsRecord: Java}
	digit := regexp.MustCompile(`^\d`).Match
	for name, c := range map[string]struct {
		cfg  Config
		data string
		want []string
	}{
		"no final newline": {data: "a\nb", want: []string{"a", "b"}},
		"CRLF":             {data: "a\r\nb\r\r\nc\r", want: []string{"a", "b", "c"}},
		"byte-order marks": {data: "\ufeffa\n\ufeffb\n", want: []string{"a", "b"}},
		"blank lines":      {data: "\n \t\r\n a \n", want: []string{" a "}},
		"a long line":      {data: "a\n" + long + "\nb\n", want: []string{"a", long, "b"}},
		"holes":            {limit3, strings.Repeat("\x00", 1<<17) + "a\x00b\n\x00c\n\x00", []string{"a\x00b", "c"}},
		"invalid bytes":    {data: "a\xffb\n", want: []string{"a\ufffdb"}},
		"the limit":        {limit3, "abc\r\nabcd\na用\nz", []string{"abc", "abc…", "d…", "a…", "用…", "z"}},
		"the limit in GBK": {Config{Encoding: "GBK", MaxRecordBytes: 3}, "\x83\x7c\x81\x5c\n", []string{"億…", "乗…"}},
		"the limit in UTF-16": {
			Config{MaxRecordBytes: 4}, "\xff\xfea\x00\x3d\xd8\x00\xde\n\x00", []string{"a…", "😀…"},
		},
		// The second bytes of these two characters are | and \.
		"GBK":    {Config{Encoding: "GBK"}, "\x83\x7c\x81\x5c\r\nb\x81\nc\n", []string{"億乗", "b\ufffd", "c"}},
		"UTF-16": {Config{Encoding: "utf-16be"}, "\x4e\x0a\x00\r\x00\n\x01\x00\x0a\x05\x00\n", []string{"上", "Āਅ"}},
		// 0A 00 occurs across two characters, which is not a line end.
		"UTF-16 by its mark": {data: "\xff\xfe\x05\x0a\x00\x01\r\x00\n\x00b\x00", want: []string{"ਅĀ", "b"}},

		"a stack trace":       {java, "a\n" + trace + "\n\n\nb\n", []string{"a", trace, "b"}},
		"one from Windows":    {java, strings.ReplaceAll(trace+"\n\nb", "\n", "\r\n"), []string{trace, "b"}},
		"the rest of one":     {java, "\tat a\n\tat b\nc", []string{"\tat a\n\tat b", "c"}},
		"loggers' names":      {java, "a\ncom.x.ErrorPage: b\nx.y Error: c", []string{"a", "com.x.ErrorPage: b", "x.y Error: c"}},
		"a start pattern":     {Config{StartsRecord: digit}, "x\n1 a\nb\n2\n", []string{"x", "1 a\nb", "2"}},
		"one in UTF-16":       {Config{StartsRecord: digit}, "\xff\xfe1\x00\n\x00b\x00\n\x002\x00", []string{"1\nb", "2"}},
		"a record over limit": {Config{StartsRecord: digit, MaxRecordBytes: 3}, "1\nab\nwxyz\n2\nc\n\n\n3", []string{"1\n…", "ab\n…", "wxy…", "z…", "2\nc", "3"}},
		"no line that starts": {Config{StartsRecord: digit}, "a\n\tat b\nc\n", []string{"a\n\tat b", "c"}},
		"colour resets": {
			Config{StartsRecord: digit}, "1\n\x1b[m2\n\x1b[0;39m\n\x1b[m", []string{"1", "2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for line, err := range Records(strings.NewReader(c.data), c.cfg) {
				if err != nil {
					t.Fatal(err)
				}
				if line.Cut {
					line.Text += "…"
				}
				got = append(got, line.Text)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %.40q, want %.40q", got, c.want)
			}
			if d, _ := c.cfg.dialect(); len(c.data) < 1000 { // CR and LF come in separate reads
				d = d.of([]byte(c.data))
				if !reflect.DeepEqual(splitInto(d, []byte(c.data), 0, 1), splitInto(d, []byte(c.data), 0, 1000)) {
					t.Error("the records differ when the bytes come one by one")
				}
			}
		})
	}
}

func splitInto(d dialect, data []byte, from int64, chunkSize int) (lines []Record) {
	s, _ := d.splitAt(bytes.NewReader(data), from)
	for chunk := range slices.Chunk(data[from:], chunkSize) {
		lines = s.feed(lines, chunk)
	}
	return s.flush(lines)
}

func TestThePartsOfARecordAreAllOfIt(t *testing.T) {
	record := "1 " + strings.Repeat("用x", 1<<17) + strings.Repeat("\n\tat a.B.c(B.java:1)\n", 1<<13) + "end"
	data := []byte("0\n" + record + "\n2\n")
	d, _ := Config{StartsRecord: regexp.MustCompile(`^\d`).Match, MaxRecordBytes: 100_000}.dialect()
	all := splitInto(d, data, 0, chunkBytes)
	var joined strings.Builder
	for i, part := range all[1 : len(all)-1] {
		joined.WriteString(part.Text)
		if !part.Cut || part.Start != 2 || len(part.Raw) > 100_000+slack {
			t.Errorf("the part at %d has %d bytes, Cut %v and Start %d", part.Offset, len(part.Raw), part.Cut, part.Start)
		}
		if !reflect.DeepEqual(splitInto(d, data, part.End, 999), all[i+2:]) {
			t.Errorf("the records differ when reading starts at %d", part.End)
		}
	}
	if joined.String() != record {
		t.Errorf("the parts have %d bytes, and the record %d", joined.Len(), len(record))
	}
}

func TestWhatFollowsAPauseIsALaterPart(t *testing.T) {
	d, _ := Config{StartsRecord: regexp.MustCompile(`^\d`).Match}.dialect()
	const before, after = "1 failed\n\x1b[m", "\tat a\n2\n"
	s := d.split(0)
	s.feed(nil, []byte(before))
	if s.inLine() {
		t.Error("the record waits for the end of a line that only resets the colour")
	}
	first := s.flush(nil)
	rest := s.flush(s.feed(nil, []byte(after)))
	if len(first) != 1 || len(rest) != 2 || rest[0].Text != "\tat a" || rest[0].FirstLine != "1 failed\n" ||
		rest[0].Start != 0 || rest[0].Cut {
		t.Fatalf("got %+v, and then %+v", first, rest)
	}
	if again := splitInto(d, []byte(before+after), first[0].End, 3); !reflect.DeepEqual(again, rest) {
		t.Errorf("a restart gives %+v, want %+v", again, rest)
	}
}

func TestLinesAreNumbered(t *testing.T) {
	var numbers []int
	for line, err := range Records(strings.NewReader("\na\n b\n\nc"), Config{StartsRecord: Java}) {
		if err != nil {
			t.Fatal(err)
		}
		numbers = append(numbers, line.Number)
	}
	if !slices.Equal(numbers, []int{2, 5}) {
		t.Errorf("numbers %v", numbers)
	}
}

func TestLinesRefusesWhatIsNotLines(t *testing.T) {
	for source, want := range map[io.Reader]error{
		strings.NewReader("\x1f\x8b\x08\x00abc\n"): errCompressed,
		strings.NewReader("a\rb\rc"):               errCROnly,
		strings.NewReader("a\rb\rc\n"):             nil,
		strings.NewReader("\r1%\r2%\r3%"):          nil,
		iotest.ErrReader(io.ErrClosedPipe):         io.ErrClosedPipe,
	} {
		var last error
		for _, err := range Records(source, Config{}) {
			last = err
		}
		if !errors.Is(last, want) {
			t.Errorf("error %v, want %v", last, want)
		}
	}
}

func TestValidate(t *testing.T) {
	for want, cfg := range map[string]Config{
		"no paths":          {},
		"valid pattern":     {Paths: []string{"a[.log"}},
		"unknown encoding":  {Paths: []string{"a"}, Encoding: "klingon"},
		"limit on a record": {Paths: []string{"a"}, MaxRecordBytes: MaxRecordBytes + 1},
		"is negative":       {Paths: []string{"a"}, Poll: -1},
	} {
		if err := cfg.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v; want an error with %q", cfg, err, want)
		}
	}
}

// FuzzSplitter checks what replays rest on: neither the size of reads nor where they resume changes a record.
func FuzzSplitter(f *testing.F) {
	f.Add([]byte("a\r\n\n\xffb\n\x00\x00c"), uint8(0), uint8(9), uint8(0), false)
	f.Add([]byte("\xff\xfea\x00\n\x00\n"), uint8(2), uint8(1), uint8(2), true)
	f.Add([]byte(trace+"\n\n"+trace), uint8(1), uint8(60), uint8(6), true)
	f.Fuzz(func(t *testing.T, data []byte, encoding, limit, chunk uint8, multiline bool) {
		cfg := Config{Encoding: []string{"utf-8", "gbk", "utf-16le", "utf-16be"}[encoding%4], MaxRecordBytes: int(limit) + 1}
		if multiline {
			cfg.StartsRecord = Java
		}
		d, _ := cfg.dialect()
		lines := splitInto(d, data, 0, len(data)+1)
		end := int64(0)
		for _, line := range lines {
			if line.Offset < end || !utf8.ValidString(line.Text) || len(line.Raw) > cfg.MaxRecordBytes+2*slack ||
				!multiline && !bytes.Contains(data[line.Offset:line.End], line.Raw) {
				t.Fatalf("record %+v after offset %d", line, end)
			}
			end = line.End
		}
		if len(lines) == 0 {
			return
		}
		i := int(chunk) % len(lines)
		for from, want := range map[int64][]Record{0: lines, lines[i].Offset: lines[i:], lines[i].End: lines[i+1:]} {
			if got := splitInto(d, data, from, int(chunk)+1); len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
				t.Fatalf("from offset %d:\n%+v, want\n%+v", from, got, want)
			}
		}
	})
}
