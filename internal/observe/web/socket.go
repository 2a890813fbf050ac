package web

// This file serves calls over WebSockets. A browser has only six HTTP/1.1 connections to a server across all its tabs,
// and long-running calls would soon use them up. WebSockets do not count towards that limit.

import (
	"context"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/endpoint"
)

// socketTimeout is how long a client has to send its request, and to answer the close frame.
const socketTimeout = 10 * time.Second

// serveSocket runs one call. The client sends the request, and gets one message for each line that an HTTP stream would
// have. A normal closure marks the end of the call. The client cancels the call by closing the socket first.
func serveSocket(gate *endpoint.Gate, name string, run method, w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil) // Upgrade refuses a cross-site Origin
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(r.Context(), func() { _ = conn.Close() })() // closing interrupts a read or a write
	conn.SetReadLimit(maxRequestBytes)
	s := &socket{conn: conn}

	// A page cannot see why a handshake failed, so a refusal is sent as a message.
	ctx, err := gate.Admit(r, name)
	if err == nil {
		_ = conn.SetReadDeadline(time.Now().Add(socketTimeout)) // if the connection is gone, the read fails too
		_, s.request, err = conn.ReadMessage()
		_ = conn.SetReadDeadline(time.Time{})
	}
	left := make(chan struct{})
	if err == nil {
		err = s.run(ctx, run, left)
	} else {
		go s.awaitClose(left)
	}
	if err != nil {
		st := status.Convert(err)
		_ = s.write(errorLine(st.Code(), st.Message())) // the client may have gone
	}

	// Closing the connection before the client has answered could reset it, and lose the last messages.
	deadline := time.Now().Add(socketTimeout)
	_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), deadline)
	_ = conn.NetConn().SetReadDeadline(deadline)
	<-left
}

// socket adapts one WebSocket to grpc.ServerStream. As in gRPC, only one goroutine may send at a time.
type socket struct {
	conn    *websocket.Conn
	ctx     context.Context
	request []byte
}

// run calls the method. When the client disconnects, it closes left and cancels the call's context.
func (s *socket) run(ctx context.Context, run method, left chan<- struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.ctx = ctx
	go func() {
		s.awaitClose(left)
		cancel()
	}()
	reply, err := run(s)
	if err == nil && reply != nil {
		err = s.SendMsg(reply)
	}
	if ctx.Err() != nil {
		return status.Error(codes.Unavailable, "nimbus is stopping") // or the client has gone, and will not see this
	}
	return err
}

func (s *socket) awaitClose(left chan<- struct{}) {
	defer close(left)
	for {
		if _, _, err := s.conn.NextReader(); err != nil {
			return
		}
	}
}

func (s *socket) Context() context.Context     { return s.ctx }
func (s *socket) SetHeader(metadata.MD) error  { return nil }
func (s *socket) SendHeader(metadata.MD) error { return nil }
func (s *socket) SetTrailer(metadata.MD)       {}
func (s *socket) RecvMsg(into any) error       { return decode(s.request, into.(proto.Message)) }

func (s *socket) SendMsg(m any) error {
	line, err := encode(`{"result":`, m, "}")
	if err != nil {
		return err
	}
	return s.write(line)
}

// write closes the connection on failure, so that the call's context is cancelled as it would be in gRPC.
func (s *socket) write(line []byte) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // this cannot fail
	err := s.conn.WriteMessage(websocket.TextMessage, line)
	if err != nil {
		_ = s.conn.Close()
	}
	return err
}
