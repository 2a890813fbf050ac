package workerlog

import (
	"bytes"
	"io"
	"os"
)

// Mark is a place in a log, which is found again after a rotation. The zero Mark is the start of all that is kept.
type Mark struct {
	offset int64
	before []byte // the last bytes before it, which tell the log from its successor
}

// End returns the place at which the log ends now.
func End(path string) Mark {
	f, err := os.Open(path)
	if err != nil {
		return Mark{}
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return Mark{}
	}
	m := Mark{offset: size, before: make([]byte, min(size, 256))}
	_, _ = f.ReadAt(m.before, size-int64(len(m.before))) // a mark that is not found stands for the start
	return m
}

func (m Mark) isIn(f *os.File) bool {
	there := make([]byte, len(m.before))
	n, _ := f.ReadAt(there, m.offset-int64(len(there))) // too few bytes are answer enough
	return m.offset > 0 && bytes.Equal(there[:n], m.before)
}

// ReadSince calls read with what is kept of the log from the mark on.
func ReadSince(path string, m Mark, read func(io.Reader)) {
	var parts []io.Reader
	for _, name := range []string{path, path + ".1"} {
		f, err := os.Open(name)
		if err != nil {
			continue
		}
		defer f.Close()
		if m.isIn(f) {
			parts = append([]io.Reader{io.NewSectionReader(f, m.offset, 2*MaxBytes)}, parts...)
			break
		}
		parts = append([]io.Reader{io.NewSectionReader(f, 0, 2*MaxBytes)}, parts...)
	}
	read(io.MultiReader(parts...))
}
