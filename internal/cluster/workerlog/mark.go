package workerlog

import (
	"bytes"
	"io"
	"os"
)

// Mark is a position in a log that can be found again after a rotation. The zero Mark is the start of the oldest output
// that is kept.
type Mark struct {
	offset int64
	before []byte // the bytes just before offset, which identify the file
}

// End returns the current end of the log.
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
	n, _ := f.ReadAt(there, m.offset-int64(len(there))) // a short read fails the comparison
	return m.offset > 0 && bytes.Equal(there[:n], m.before)
}

// ReadSince calls read with the log's output from the mark on, as far as it is still kept.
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
