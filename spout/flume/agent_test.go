package flume

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/hamba/avro/v2"
)

// The tests' agent speaks through an Avro library, so that it shares no mistake with the spout.

const eventJSON = `{"type": "record", "name": "Event", "fields": [
	{"name": "headers", "type": {"type": "map", "values": "string"}}, {"name": "body", "type": "bytes"}]}`

var (
	eventSchema = avro.MustParse(eventJSON)
	batchSchema = avro.MustParse(`{"type": "array", "items": ` + eventJSON + `}`)
	metaSchema  = avro.MustParse(`{"type": "map", "values": "bytes"}`)
	textSchema  = avro.MustParse(`"string"`)
	// Short blocks, each with its size: Java's encoder writes neither unless asked to.
	codec = avro.Config{BlockLength: 2, MaxByteSliceSize: -1}.Freeze()
)

type avroEvent struct {
	Headers map[string]string `avro:"headers"`
	Body    []byte            `avro:"body"`
}

func encode(schema avro.Schema, v any) []byte {
	data, err := codec.Marshal(schema, v)
	if err != nil {
		panic(err)
	}
	return data
}

// handshake has every optional part.
func handshake() []byte {
	hash, present := bytes.Repeat([]byte{7}, 16), []byte{2}
	return slices.Concat(hash, present, encode(textSchema, "{}"), hash, present,
		encode(metaSchema, map[string][]byte{"trace": {1}}))
}

func callOf(name string, parameters []byte) []byte {
	return slices.Concat(encode(metaSchema, map[string][]byte{}), encode(textSchema, name), parameters)
}

func batchOf(events ...avroEvent) []byte { return callOf("appendBatch", encode(batchSchema, events)) }

// frameOf cuts a call into pieces of a size.
func frameOf(serial uint32, call []byte, size int) []byte {
	pieces := slices.Collect(slices.Chunk(call, size))
	frame := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, serial), uint32(len(pieces)))
	for _, piece := range pieces {
		frame = append(binary.BigEndian.AppendUint32(frame, uint32(len(piece))), piece...)
	}
	return frame
}

type agent struct {
	conn      net.Conn
	deflate   bool
	pieceSize int

	serial   uint32
	deflater *zlib.Writer
	in       io.Reader
}

// call returns OK, FAILED, or "error: " and the spout's text.
func (a *agent) call(call []byte) (string, error) {
	a.serial++
	if a.serial == 1 {
		call = append(handshake(), call...)
	}
	if err := a.write(frameOf(a.serial, call, a.pieceSize)); err != nil {
		return "", err
	}
	return a.answer()
}

func (a *agent) write(frame []byte) error {
	if !a.deflate {
		_, err := a.conn.Write(frame)
		return err
	}
	if a.deflater == nil {
		a.deflater = zlib.NewWriter(a.conn)
	}
	_, _ = a.deflater.Write(frame) // Flush repeats its error
	return a.deflater.Flush()
}

func (a *agent) answer() (_ string, err error) {
	if a.in == nil {
		a.in = a.conn
		if a.deflate {
			if a.in, err = zlib.NewReader(a.conn); err != nil {
				return "", err
			}
		}
	}
	var head struct{ Serial, Count, Length uint32 }
	if err := binary.Read(a.in, binary.BigEndian, &head); err != nil {
		return "", err
	}
	if head.Serial != a.serial || head.Count != 1 {
		return "", fmt.Errorf("call %d has the answer %+v", a.serial, head)
	}
	data := make([]byte, head.Length)
	if _, err := io.ReadFull(a.in, data); err != nil {
		return "", err
	}
	r := avro.NewReader(nil, 0).Reset(data)
	if a.serial == 1 {
		for _, part := range []string{"match", "protocol", "hash", "metadata"} { // BOTH, and three nulls
			if r.ReadInt() != 0 {
				return "", fmt.Errorf("the handshake's %s is wrong: % x", part, data)
			}
		}
	}
	r.ReadVal(metaSchema, new(map[string][]byte))
	if r.ReadBool() {
		r.ReadLong()
		return "error: " + r.ReadString(), r.Error
	}
	return []string{"OK", "FAILED", "UNKNOWN"}[r.ReadInt()], r.Error
}
