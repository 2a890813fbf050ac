package transport

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// The message is announced and never sent, so only a worker that does not wait to read it can answer.
func TestOversizedMessageIsRefusedByItsHeader(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	running.Go(func() { _ = New(Config{Peers: make([]Endpoint, 1)}).Run(ctx, listener) })

	body, feed := io.Pipe()
	defer feed.Close()
	running.Go(func() { _, _ = feed.Write(binary.BigEndian.AppendUint32([]byte{0}, maxMessage+1)) })
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String()+"/"+serviceName+"/"+streamName, body)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/grpc")
	client := &http.Transport{Protocols: new(http.Protocols)}
	client.Protocols.SetUnencryptedHTTP2(true)
	resp, err := client.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = feed.Close(), resp.Body.Close()
	if got := resp.Header.Get("Grpc-Message"); !strings.Contains(got, "larger than max") {
		t.Errorf("got %q", got)
	}
}
