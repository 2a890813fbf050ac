package hbase_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A scripted cluster is a ZooKeeper and region servers that misbehave on cue, in
// ways that a real HBase cannot be made to. It has one table, "t", of one region.
type scripted struct {
	t         *testing.T
	zooKeeper string

	mu     sync.Mutex
	holder string               // the address of the server that has both regions
	script func(*rpcCall) reply // sees each call first
	stored []string             // "key=value" of the rows that were applied, in order
}

type rpcCall struct {
	server, method string
	param          []byte
	rows           []string // of a Multi, as "key=value"
}

// A reply says what a server does with a call. The zero value is to behave.
type reply struct {
	hangUp, ignore bool
	deaf           <-chan struct{} // stop reading until this is closed
	throw          string          // "Class: message", for the whole call
	throwRows      map[int]string  // likewise, by position
	message        proto.Message
	cells          []byte
}

func newScripted(t *testing.T) *scripted {
	s := &scripted{t: t}
	s.holder = s.addServer()
	s.zooKeeper = listen(t, s.serveZooKeeper)
	return s
}

func (s *scripted) addServer() string { return listen(s.t, s.serveRegions) }

func (s *scripted) set(script func(*rpcCall) reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

func (s *scripted) rows() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.stored)
}

// listen serves connections on loopback until the test ends.
func listen(t *testing.T, serve func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String()
}

func readFrame(r io.Reader) ([]byte, bool) {
	var size uint32
	if binary.Read(r, binary.BigEndian, &size) != nil {
		return nil, false
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err == nil
}

func u32(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

func framed(parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(u32(len(body)), body...)
}

func marshal(m proto.Message) []byte {
	b, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return b
}

func (s *scripted) serveZooKeeper(conn net.Conn) {
	const opExists, opGetData = 3, 4
	if _, ok := readFrame(conn); !ok {
		return
	}
	_, _ = conn.Write(framed(u32(0), u32(10_000), u32(0), u32(1), framed(make([]byte, 16)))) // the session
	for {
		frame, ok := readFrame(conn)
		if !ok {
			return
		}
		header, stat := slices.Concat(frame[:4], make([]byte, 12)), make([]byte, 68)
		switch binary.BigEndian.Uint32(frame[4:]) {
		case opExists:
			_, _ = conn.Write(framed(header, stat))
		case opGetData:
			s.mu.Lock()
			addr, _ := net.ResolveTCPAddr("tcp", s.holder)
			s.mu.Unlock()
			name := &pb.ServerName{HostName: new(addr.IP.String()), Port: new(uint32(addr.Port))}
			data := framed([]byte{0xFF}, framed([]byte("id")), []byte("PBUF"), marshal(&pb.Master{Master: name}))
			_, _ = conn.Write(framed(header, data, stat))
		default: // the end of the session
			_, _ = conn.Write(framed(header))
			return
		}
	}
}

func (s *scripted) serveRegions(conn net.Conn) {
	if _, err := io.CopyN(io.Discard, conn, 6); err != nil {
		return
	}
	readFrame(conn) // the connection's header
	for {
		frame, ok := readFrame(conn)
		if !ok {
			return
		}
		var header pb.RequestHeader
		head, n := protowire.ConsumeBytes(frame)
		param, m := protowire.ConsumeBytes(frame[n:])
		if err := proto.Unmarshal(head, &header); err != nil {
			s.t.Error(err)
		}
		r := s.answer(&rpcCall{conn.LocalAddr().String(), header.GetMethodName(), param, rowsIn(frame[n+m:])})
		if r.hangUp {
			return
		}
		if !r.ignore {
			_, _ = conn.Write(r.frame(header.CallId))
		}
		if r.deaf != nil {
			<-r.deaf
		}
	}
}

func (s *scripted) answer(call *rpcCall) (r reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.script != nil {
		r = s.script(call)
	}
	switch {
	case r.hangUp || r.ignore || r.throw != "" || r.message != nil:
	case call.server != s.holder:
		r.throw = "RegionMovedException: Region moved"
	case call.method == "Multi":
		var results []*pb.ResultOrException
		for i, row := range call.rows {
			result := &pb.ResultOrException{Index: new(uint32(i))}
			if thrown, ok := r.throwRows[i]; ok {
				class, trace := javaException(thrown)
				result.Exception = &pb.NameBytesPair{Name: &class, Value: []byte(trace)}
			} else {
				result.Result = &pb.Result{}
				s.stored = append(s.stored, row)
			}
			results = append(results, result)
		}
		slices.Reverse(results) // a real server sorts them by key
		r.message = multiResponse(results)
	case bytes.Contains(call.param, []byte("hbase:meta")) && call.method == "Scan":
		table := &pb.TableName{Namespace: []byte("default"), Qualifier: []byte("t")}
		info := "PBUF" + string(marshal(&pb.RegionInfo{RegionId: new(uint64(1)), TableName: table}))
		r.message = &pb.ScanResponse{CellsPerResult: []uint32{2}}
		r.cells = append(keyValue("t,,1", "info", "regioninfo", info), keyValue("t,,1", "info", "server", s.holder)...)
	default:
		r.message = &pb.ScanResponse{} // empty, and so an answer to anything
	}
	return r
}

func multiResponse(results []*pb.ResultOrException) *pb.MultiResponse {
	return &pb.MultiResponse{RegionActionResult: []*pb.RegionActionResult{{ResultOrException: results}}}
}

func (r reply) frame(id *uint32) []byte {
	header := &pb.ResponseHeader{CallId: id, CellBlockMeta: &pb.CellBlockMeta{Length: new(uint32(len(r.cells)))}}
	if r.throw != "" {
		class, trace := javaException(r.throw)
		header.Exception = &pb.ExceptionResponse{ExceptionClassName: &class, StackTrace: &trace}
		return framed(protowire.AppendBytes(nil, marshal(header)))
	}
	return framed(protowire.AppendBytes(nil, marshal(header)), protowire.AppendBytes(nil, marshal(r.message)), r.cells)
}

func javaException(thrown string) (class, trace string) {
	const prefix = "org.apache.hadoop.hbase.ipc."
	class, _, _ = strings.Cut(thrown, ":")
	return prefix + class, prefix + thrown + "\n\tat org.apache.hadoop.hbase.ipc.CallRunner.run"
}

func keyValue(row, family, qualifier, value string) []byte {
	key := slices.Concat(u32(len(row))[2:], []byte(row), []byte{byte(len(family))}, []byte(family+qualifier),
		make([]byte, 8), []byte{4})
	return framed(u32(len(key)), u32(len(value)), key, []byte(value))
}

// rowsIn decodes a block of rows of one cell each.
func rowsIn(block []byte) (rows []string) {
	for r := bytes.NewReader(block); r.Len() > 0; {
		cell, _ := readFrame(r)
		key := cell[10:][:binary.BigEndian.Uint16(cell[8:])]
		rows = append(rows, fmt.Sprintf("%s=%.20s", key, cell[8+binary.BigEndian.Uint32(cell):]))
	}
	return rows
}
