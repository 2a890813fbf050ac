package flume

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/internal/intake"
	"github.com/topo/topo/spout/internal/intaketest"
	"github.com/topo/topo/spout/listen"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const javaPiece = 8192

func answerOf(text string, err error) intaketest.Answer {
	switch {
	case err != nil:
		return intaketest.HungUp
	case text == "OK":
		return intaketest.Stored
	case text == "FAILED":
		return intaketest.Later
	}
	return intaketest.Rejected
}

func eitherWay(t *testing.T, test func(t *testing.T, deflate bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("deflate", func(t *testing.T) { test(t, true) })
}

func TestPromises(t *testing.T) {
	eitherWay(t, func(t *testing.T, deflate bool) {
		intaketest.Protocol[Message, Receipt]{
			Spout: Spout, FreeAddr: testserver.FreeAddr, Compressed: deflate,
			Text: func(m Message) string { return string(m.Body) + m.Headers[TokenHeader] },
			Send: func(conn net.Conn, token string, texts []string) intaketest.Answer {
				var events []avroEvent
				for _, text := range texts {
					events = append(events, avroEvent{map[string]string{TokenHeader: token}, []byte(text)})
				}
				a := agent{conn: conn, deflate: deflate, pieceSize: javaPiece}
				return answerOf(a.call(batchOf(events...)))
			},
		}.Run(t)
	})
}

func start(t *testing.T, deflate bool) (*intaketest.Server[Message], *agent) {
	cfg := listen.Config{Addr: testserver.FreeAddr(t), MaxBatchBytes: 128 << 10, StallAfter: time.Hour}
	s := intaketest.Start(t, Spout(cfg), time.Hour)
	conn, err := net.Dial("tcp", cfg.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return s, &agent{conn: conn, deflate: deflate, pieceSize: 3}
}

func TestCallsOnOneConnection(t *testing.T) {
	eitherWay(t, func(t *testing.T, deflate bool) {
		s, a := start(t, deflate)
		events := []avroEvent{
			{map[string]string{"a": "1", "b": "", "航班": "3"}, []byte("two\nlines \xff")},
			{},
			{Body: bytes.Repeat([]byte("long "), 8000)},
		}
		good := batchOf(events...)
		for _, c := range []struct {
			call []byte
			want string
		}{
			{callOf("", nil), "OK"},
			{callOf("append", encode(eventSchema, events[0])), "OK"},
			{good[:len(good)-2], "error: the call does not hold Flume's events: it ends too soon"},
			{append(slices.Clip(good), 0), "error: the call does not hold Flume's events: more bytes"},
			{callOf("ping", nil), `error: there is no call "ping"`},
			{batchOf(), "OK"},
			{good, "OK"},
		} {
			if got, err := a.call(c.call); err != nil || !strings.HasPrefix(got, c.want) {
				t.Fatalf("got %q, %v; want %q", got, err, c.want)
			}
		}
		var got []avroEvent
		for _, m := range s.Seen() {
			got = append(got, avroEvent(m.Event))
			if m.From != "127.0.0.1" || m.Arrived.IsZero() {
				t.Errorf("an event came from %q at %v", m.From, m.Arrived)
			}
		}
		if diff := cmp.Diff(append(events[:1:1], events...), got, cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAFramesSizeIsCheckedBeforeItIsRead(t *testing.T) {
	for name, frame := range map[string]string{
		"a piece of 2 GiB":     "\x00\x00\x00\x01" + "\x00\x00\x00\x01" + "\x7f\xff\xff\xff",
		"a negative length":    "\x00\x00\x00\x01" + "\x00\x00\x00\x01" + "\xff\xff\xff\xff",
		"endless empty pieces": "\x00\x00\x00\x01" + "\x7f\xff\xff\xff" + strings.Repeat("\x00", 512<<10+4),
	} {
		t.Run(name, func(t *testing.T) {
			s, a := start(t, true)
			a.serial = 1
			if err := a.write([]byte(frame)); err != nil {
				t.Fatal(err)
			}
			got, err := a.answer()
			if want := "error: the batch is too large: the limit is 128 KiB"; !strings.HasPrefix(got, want) {
				t.Errorf("got %q, %v", got, err)
			}
			if held := s.Gauge("buffered_bytes"); held != 0 {
				t.Errorf("%d bytes are still held", held)
			}
		})
	}
}

// A recordedConn gives what a sender has sent.
type recordedConn struct {
	net.Conn
	sent io.Reader
}

func recorded(data []byte) net.Conn { return recordedConn{sent: bytes.NewReader(data)} }

func (c recordedConn) Read(p []byte) (int, error) { return c.sent.Read(p) }

var plainIntake = &intake.Intake[Message]{Gate: &intake.Gate{}}

func TestOtherProtocolsAreNamed(t *testing.T) {
	for start, want := range map[string]string{"\x16\x03\x01": "speaks TLS", "POST / HTTP/1.1": "speaks HTTP"} {
		if _, err := (&connection{Conn: recorded([]byte(start)), in: plainIntake}).open(); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", start, err)
		}
	}
}

func TestAnAgentWithOldTLSIsToldWhatToDo(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS10, tls.VersionTLS11} {
		here, there := net.Pipe()
		go func() {
			defer there.Close()
			_ = tls.Client(there, &tls.Config{ServerName: "topo", MinVersion: version, MaxVersion: version}).Handshake()
		}()
		in := &intake.Intake[Message]{Gate: &intake.Gate{Config: listen.Config{TLS: &tls.Config{}}}}
		_, err := (&connection{Conn: here, in: in, closing: t.Context()}).open()
		here.Close()
		if err == nil || !strings.Contains(err.Error(), "Java 8") {
			t.Errorf("%s: %v", tls.VersionName(version), err)
		}
	}
}

func TestEventFormat(t *testing.T) {
	const datum = "\x02\x02k\x02v\x00\x04hi"
	want := Event{map[string]string{"k": "v"}, []byte("hi")}
	if got, err := ParseEvent([]byte(datum)); err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if got := AppendEvent(nil, want); string(got) != datum {
		t.Errorf("got % x", got)
	}
	for data, want := range map[string]string{
		"":             "ends too soon",
		`{"json": 1}`:  "ends too soon",
		datum[:8]:      "ends too soon",
		datum + "\n":   "more bytes",
		"\x00\x01":     "a length in it is wrong",
		"\xfe\xff\x7f": "ends too soon",
		"\xfe\xff\x7f" + strings.Repeat("\x00", 1<<16): "more than 16384 headers",
	} {
		if _, err := ParseEvent([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", data, err, want)
		}
	}
}

// FuzzEvent checks that the library agrees with what is taken, and can read what is written.
func FuzzEvent(f *testing.F) {
	f.Add([]byte("\x02\x02k\x02v\x00\x04hi"))
	f.Add(encode(eventSchema, avroEvent{map[string]string{"a": "1", "b": "2", "c": ""}, nil}))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := ParseEvent(data)
		if err != nil {
			return
		}
		for _, encoded := range [][]byte{data, AppendEvent(nil, e)} {
			var theirs avroEvent
			if err := codec.Unmarshal(eventSchema, encoded, &theirs); err != nil ||
				!cmp.Equal(Event(theirs), e, cmpopts.EquateEmpty()) {
				t.Fatalf("% x is %q, and to the library %q, %v", encoded, e, theirs, err)
			}
		}
	})
}

// FuzzConnection takes a connection's bytes as far as its events, of which there can be no more than its bytes allow.
func FuzzConnection(f *testing.F) {
	event := avroEvent{map[string]string{"k": "v"}, []byte("hi")}
	first := frameOf(1, append(handshake(), batchOf(event, event, event)...), 16)
	f.Add(append(first, frameOf(2, callOf("append", encode(eventSchema, event)), 99)...))
	f.Add(append([]byte{0x78, 0x01, 0, byte(len(first)), 0, ^byte(len(first)), 0xff}, first...))
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 4096
		conn, err := (&connection{Conn: recorded(data), in: plainIntake}).open()
		for first := true; err == nil; first = false {
			var (
				rest  io.Reader
				frame []byte
			)
			if _, rest, err = readFrame(conn.in, limit); err != nil {
				return
			}
			if frame, err = io.ReadAll(rest); len(frame) > limit {
				t.Fatalf("a frame of %d bytes was read", len(frame))
			}
			call, _ := parseCall(frame, first, plainIntake.Authentic)
			size := 0
			for range call.count {
				size += len(AppendEvent(nil, call.next()))
			}
			if size > len(frame) {
				t.Fatalf("%d events of %d bytes came from %d", call.count, size, len(frame))
			}
		}
	})
}

func BenchmarkEvents(b *testing.B) {
	events := make([]avroEvent, 1000)
	for i := range events {
		headers := map[string]string{"host": "web1", "file": "/var/log/shop/app.log", "byteoffset": fmt.Sprint(200 * i)}
		events[i] = avroEvent{headers, bytes.Repeat([]byte("x"), 199)}
	}
	batch := batchOf(events...)
	intaketest.Benchmark(b, Spout, testserver.FreeAddr(b), len(events), func(conn net.Conn) func() intaketest.Answer {
		a := &agent{conn: conn, pieceSize: javaPiece}
		return func() intaketest.Answer { return answerOf(a.call(batch)) }
	})
}
