// Command limit shows what bare batched channels and a bare gRPC stream can carry, with XOR acks and nothing else.
// It is a yardstick, not a design.
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"log"
	"maps"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topo/topo/internal/test/bench/probe"
)

const batch, pending = 256, 16384

var (
	report  = probe.New()
	payload = string(make([]byte, probe.TupleBytes))
)

type item struct {
	value string
	slot  uint32
	edge  uint64
}

type ack struct {
	slot uint32
	xor  uint64
}

func main() {
	job := flag.String("job", "", "stages, wordcount or hop")
	flag.Parse()
	report.Connect()
	acks := make(chan []ack, 4*pending/batch)
	switch *job {
	case "stages":
		drive(stages(acks), acks, func(done int64) { report.Digest.Store(done * probe.TupleBytes); report.Received.Store(done) })
	case "wordcount":
		drive(wordCount(acks), acks, func(done int64) { report.Received.Store(done * probe.WordsPerLine) })
	case "hop":
		drive(hop(acks), acks, func(done int64) { report.Digest.Store(done * probe.TupleBytes); report.Received.Store(done) })
	default:
		log.Fatalf("there is no job %q", *job)
	}
}

// drive is the spout. It publishes the number of complete roots after each batch of acks.
func drive(send func([]item), acks chan []ack, publish func(done int64)) {
	slab, free := make([]uint64, pending), make([]uint32, pending)
	for i := range free {
		free[i] = uint32(i)
	}
	var seed uint64
	var sent, done int64
	for {
		for len(free) >= batch {
			if sent%probe.Cycle == 0 && report.Reached(probe.Stopping) {
				report.Emitted.Store(sent)
				break
			}
			items := make([]item, batch)
			for i := range items {
				slot, edge := free[len(free)-1], probe.Random(&seed)
				free, slab[slot], items[i] = free[:len(free)-1], edge, item{payload, slot, edge}
			}
			send(items)
			sent += batch
		}
		for _, a := range <-acks {
			slab[a.slot] ^= a.xor
			if slab[a.slot] == 0 {
				free = append(free, a.slot)
				done++
			}
		}
		report.Acked.Store(done)
		publish(done)
	}
}

func stages(acks chan []ack) func([]item) {
	first, second := make(chan []item, pending/batch), make(chan []item, pending/batch)
	go func() {
		seed := uint64(7) << 40
		for in := range first {
			out, done := make([]item, len(in)), make([]ack, len(in))
			for i, t := range in {
				edge := probe.Random(&seed)
				out[i], done[i] = item{t.value, t.slot, edge}, ack{t.slot, t.edge ^ edge}
			}
			acks <- done
			second <- out
		}
	}()
	go func() {
		for in := range second {
			done := make([]ack, len(in))
			for i, t := range in {
				done[i] = ack{t.slot, t.edge}
			}
			acks <- done
		}
	}()
	return func(items []item) { first <- items }
}

// wordCount splits lines in one goroutine, and counts their words in a second.
func wordCount(acks chan []ack) func([]item) {
	lines := probe.Lines(probe.Keys)
	first, second := make(chan []item, pending/batch), make(chan []item, pending/batch)
	spare := make(chan []item, 2*pending/batch)
	go func() {
		seed, n := uint64(9)<<40, 0
		for in := range first {
			var out []item
			select {
			case out = <-spare:
			default:
			}
			done := make([]ack, len(in))
			for i, t := range in {
				xor := t.edge
				for word := range strings.FieldsSeq(lines[n%probe.Cycle]) {
					edge := probe.Random(&seed)
					out, xor = append(out, item{word, t.slot, edge}), xor^edge
				}
				done[i] = ack{t.slot, xor}
				n++
			}
			acks <- done
			second <- out
		}
	}()
	go func() {
		counts := map[string]int{}
		for in := range second {
			done := make([]ack, 0, batch)
			for _, t := range in {
				counts[t.value]++
				if n := len(done); n > 0 && done[n-1].slot == t.slot {
					done[n-1].xor ^= t.edge
				} else {
					done = append(done, ack{t.slot, t.edge})
				}
			}
			if report.Reached(probe.Checking) {
				report.Digest.Store(probe.CountsDigest(maps.All(counts)))
			}
			acks <- done
			spare <- in[:0]
		}
	}()
	return func(items []item) { first <- items }
}

type raw struct{}

func (raw) Marshal(v any) ([]byte, error)      { return *v.(*[]byte), nil }
func (raw) Unmarshal(data []byte, v any) error { *v.(*[]byte) = data; return nil }
func (raw) Name() string                       { return "raw" }

// On the stream an item is its slot, its edge and its value, and an ack is the first two.
const ackBytes, itemBytes = 12, 12 + probe.TupleBytes

func hop(acks chan []ack) func([]item) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.ForceServerCodec(raw{}), grpc.UnknownServiceHandler(echoAcks))
	go func() { log.Fatal(server.Serve(listener)) }()
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	stream := must(conn.NewStream(context.Background(),
		&grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/limit/Hop", grpc.ForceCodec(raw{})))
	go func() {
		for {
			var in []byte
			must(0, stream.RecvMsg(&in))
			done := make([]ack, len(in)/ackBytes)
			for i := range done {
				done[i] = ack{binary.LittleEndian.Uint32(in[i*ackBytes:]), binary.LittleEndian.Uint64(in[i*ackBytes+4:])}
			}
			acks <- done
		}
	}()
	return func(items []item) {
		message := make([]byte, 0, batch*itemBytes)
		for _, t := range items {
			message = binary.LittleEndian.AppendUint32(message, t.slot)
			message = binary.LittleEndian.AppendUint64(message, t.edge)
			message = append(message, t.value...)
		}
		must(0, stream.SendMsg(&message))
	}
}

func echoAcks(_ any, stream grpc.ServerStream) error {
	for {
		var in []byte
		if err := stream.RecvMsg(&in); err != nil {
			return err
		}
		all, out := string(in), make([]byte, 0, batch*ackBytes)
		for at := 0; at < len(in); at += itemBytes {
			_ = all[at+ackBytes : at+itemBytes]
			out = append(out, in[at:at+ackBytes]...)
		}
		if err := stream.SendMsg(&out); err != nil {
			return err
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
