package inspect

import (
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"
)

// OneAtATime makes a stream's Send safe for concurrent use.
func OneAtATime[T any](send func(T) error) func(T) error {
	var mu sync.Mutex
	return func(part T) error {
		mu.Lock()
		defer mu.Unlock()
		return send(part)
	}
}

// Each takes the results of opening a stream, and calls take for every message. It returns the first error other than
// io.EOF.
func Each[T any](stream grpc.ServerStreamingClient[T], err error, take func(*T) error) error {
	for err == nil {
		var part *T
		if part, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = take(part)
		}
	}
	return err
}
