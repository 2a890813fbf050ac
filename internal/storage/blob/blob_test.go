package blob

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
)

const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func open(t *testing.T) *Store {
	t.Helper()
	s, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mustHave(t *testing.T, s *Store, want bool) {
	t.Helper()
	if has, err := s.Has(abc); has != want || err != nil {
		t.Fatalf("Has gives %v, %v; want %v", has, err, want)
	}
}

func TestPutRepairsCorruption(t *testing.T) {
	s := open(t)
	path, _ := s.Path(abc)
	if err := os.WriteFile(path, []byte("abd"), 0o400); err != nil {
		t.Fatal(err)
	}
	mustHave(t, s, false)
	if err := s.Put(abc, strings.NewReader("abc")); err != nil {
		t.Fatal(err)
	}
	mustHave(t, s, true)
}

func TestFailedPutLeavesNothing(t *testing.T) {
	cut := errors.New("cut off")
	for want, r := range map[error]io.Reader{
		ErrCorrupt:  strings.NewReader("abd"),
		ErrTooLarge: strings.NewReader("abcd"),
		cut:         io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(cut)),
	} {
		s := open(t)
		s.maxSize = 3
		if err := s.Put(abc, r); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		mustHave(t, s, false)
		if left, _ := os.ReadDir(s.partial); len(left) > 0 {
			t.Errorf("after %v, %v is left", want, left)
		}
	}
}

func TestOnlyDigestsBecomePaths(t *testing.T) {
	for _, digest := range []string{"", "partial", "../" + abc[3:], strings.ToUpper(abc), abc + "\n"} {
		if path, err := open(t).Path(digest); err == nil {
			t.Errorf("%q became %s", digest, path)
		}
	}
}

func TestChunksRoundTrip(t *testing.T) {
	data := bytes.Repeat([]byte("0123456"), chunkSize/3)
	chunks := [][]byte{nil} // an empty message is not the end
	if err := Send(bytes.NewReader(data), func(c []byte) error { chunks = append(chunks, c); return nil }); err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(Receive(func() (c []byte, err error) {
		if len(chunks) == 0 {
			return nil, io.EOF
		}
		c, chunks = chunks[0], chunks[1:]
		return c, nil
	}))
	if err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes and %v, want the %d sent", len(got), err, len(data))
	}
}
