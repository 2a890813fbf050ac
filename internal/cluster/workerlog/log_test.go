package workerlog

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
)

func numbered(prefix string, from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "%s %06d\n", prefix, i)
	}
	return text.String()
}

func contents(log string) (older, newer string) {
	o, _ := os.ReadFile(log + ".1")
	n, _ := os.ReadFile(log)
	return string(o), string(n)
}

func TestWritersThatShareALogLoseAndSplitNoLine(t *testing.T) {
	log := filepath.Join(t.TempDir(), "logs", "worker-0.log")
	var writers sync.WaitGroup
	for _, name := range []string{"a", "b"} {
		writers.Go(func() {
			w := writer{path: log, limit: 10_000}
			defer w.close()
			unended := strings.TrimSuffix(numbered(name, 0, 1000), "\n")
			if err := w.copyLines(iotest.OneByteReader(strings.NewReader(unended))); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	older, newer := contents(log)
	got := map[string]string{}
	for line := range strings.Lines(older + newer) {
		got[line[:1]] += line
	}
	if got["a"] != numbered("a", 0, 1000) || got["b"] != numbered("b", 0, 1000) || len(older) != 9999 {
		t.Errorf("the logs have %d and %d bytes:\n%s%s", len(older), len(newer), older, newer)
	}
}

func TestLineLongerThanTheBufferStaysInOneLog(t *testing.T) {
	log, line := filepath.Join(t.TempDir(), "log"), strings.Repeat("x", 5*bufferBytes/2)+"\n"
	w := writer{path: log, limit: 2 * bufferBytes}
	defer w.close()
	err := w.copyLines(io.MultiReader(strings.NewReader(line), strings.NewReader("next\n")))
	if older, newer := contents(log); err != nil || older != line || newer != "next\n" {
		t.Errorf("the logs have %d and %d bytes: %v", len(older), len(newer), err)
	}
}

func TestLogTellsWhatItsDiskDidNotTake(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	w := writer{path: log, limit: 1000}
	defer w.close()
	if err := os.Mkdir(log, 0o700); err != nil {
		t.Fatal(err)
	}
	w.write([]byte("one\n"))
	w.write([]byte("two\n"))
	if err := os.Remove(log); err != nil {
		t.Fatal(err)
	}
	w.write([]byte("three\n"))
	if _, text := contents(log); !strings.Contains(text, "8 bytes of output were lost") || !strings.HasSuffix(text, "\nthree\n") {
		t.Errorf("got %q", text)
	}
}

func TestMarkIsFoundAfterARotation(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	w := writer{path: log, limit: 20}
	defer w.close()
	w.write([]byte("earlier run\n"))
	mark, want := End(log), ""
	for _, line := range []string{"cause\n", "a stack that is long\n"} {
		w.write([]byte(line))
		want += line
		ReadSince(log, mark, func(r io.Reader) {
			if got, _ := io.ReadAll(r); string(got) != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestLogIsRotatedUnderAWriterThatHasItOpen(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs holes in files")
	}
	const lines, limit = 100_000, 500_000
	log := filepath.Join(t.TempDir(), "worker-0.log")
	direct, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer direct.Close()
	want := numbered("a", 0, lines)
	_, _ = direct.WriteString(want[:1000]) // what is not written is missed below
	done := make(chan struct{})
	go func() {
		defer close(done)
		for from := 1000; from < len(want); from += 100 {
			_, _ = direct.WriteString(want[from : from+100])
		}
	}()
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		if err := moveSpooled(log, limit); err != nil {
			t.Fatal(err)
		}
	}
	// Lines are moved in pieces of any size, so there may have been a second rotation.
	if older, newer := contents(log); len(older+newer) < limit || !strings.HasSuffix("\n"+want, "\n"+older+newer) {
		t.Errorf("the logs have %d and %d bytes, which are not the last lines", len(older), len(newer))
	}
	info, err := os.Stat(SpoolOf(log))
	if err != nil || info.Sys().(*syscall.Stat_t).Blocks*512 > limit/4 {
		t.Errorf("the spool has not been freed: %+v, %v", info, err)
	}
}
