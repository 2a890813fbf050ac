package blob

import (
	"errors"
	"io"
)

// chunkSize is well under gRPC's limit for a message.
const chunkSize = 256 << 10

// Send reads r to its end and passes it to send in chunks, which send may keep.
func Send(r io.Reader, send func([]byte) error) error {
	for {
		chunk := make([]byte, chunkSize)
		n, err := r.Read(chunk)
		if n > 0 {
			if err := send(chunk[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// Receive returns a reader of the chunks that next returns. next ends the stream with io.EOF, or fails it with another
// error.
func Receive(next func() ([]byte, error)) io.Reader { return &chunkReader{next: next} }

type chunkReader struct {
	next func() ([]byte, error)
	rest []byte
}

func (r *chunkReader) Read(p []byte) (n int, err error) {
	for len(r.rest) == 0 {
		if r.rest, err = r.next(); err != nil {
			return 0, err
		}
	}
	n = copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
