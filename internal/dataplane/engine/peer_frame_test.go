package engine

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/topo/topo/internal/dataplane/acker"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// idleWorker is worker `self` of two that have not been started. Each has a spout task and a bolt task.
func idleWorker(tb testing.TB, self int) *Worker {
	spout, bolt := &Component{Name: "spout"}, &Component{Name: "bolt"}
	stream, err := AddStream[[]string](spout, "default")
	if err != nil {
		tb.Fatal(err)
	}
	SetSpout[[]string, int](spout, nil)
	AddInput(bolt, Route[[]string]{From: stream, Grouping: topov1.Grouping_GROUPING_ALL})
	SetBolt(bolt, nil)
	w, err := New(Config{
		Components: []*Component{spout, bolt}, Tasks: map[string][]int{"spout": {0, 1}, "bolt": {0, 1}},
		Self: self, Workers: 2, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		tb.Fatal(err)
	}
	w.peers[1-self].Open(1)
	return w
}

// sampleMessage has a frame of each kind, except for frameBye and its answer.
func sampleMessage(tb testing.TB) []byte {
	w := idleWorker(tb, 0)
	peer, spout := w.peers[1], w.tasks[0]
	out := spout.emitters[0].(*emitterOf[[]string])
	theirs := acker.New(1, 1)
	root := theirs.Begin(theirs.Reserve())
	spout.root = root
	out.route(&[]string{"one", "tree"}, 1)
	spout.root, spout.parents = 0, []acker.Parent{{Anchors: []acker.Anchor{{Root: root}, {Root: root + 1}}, Children: new(uint64)}}
	out.route(&[]string{"two", "trees"}, 1)
	spout.announce(draining)
	peer.sendMail(1, &mail{acks: []acker.Anchor{{Root: root, Edges: 5}}, failures: []failure{{root, true, "why"}}})
	peer.sendCredit(peer.session, 2, load{1, 1}, 100)
	peer.sendBreak(1)
	message, err := peer.Outgoing(context.Background(), nil)
	if err != nil {
		tb.Fatal(err)
	}
	return message
}

func TestAcksOvertakeQueuedData(t *testing.T) {
	var kinds []byte
	for message := sampleMessage(t); len(message) > 0; message = message[wholeFrames(message, 0):] {
		kinds = append(kinds, message[0])
	}
	if acks := bytes.IndexByte(kinds, frameAcks); acks < 0 || acks > bytes.IndexByte(kinds, frameBatch) {
		t.Errorf("the frames are of the kinds %d", kinds)
	}
}

func TestMessageCutInsideAFrameIsRefused(t *testing.T) {
	message := sampleMessage(t)
	for n := 1; n <= len(message); n++ {
		whole := wholeFrames(message, n) == n
		if err := idleWorker(t, 1).peers[0].Incoming(message[:n]); (err == nil) != whole {
			t.Fatalf("%d of %d bytes: got %v", n, len(message), err)
		}
	}
}

// No message makes a worker panic, or puts a root in its queues that no spout could have made.
func FuzzIncoming(f *testing.F) {
	f.Add(sampleMessage(f))
	f.Fuzz(func(t *testing.T, message []byte) {
		w := idleWorker(t, 1)
		_ = w.peers[0].Incoming(message)
		b := w.tasks[3].executor.(*Bolt)
		for d, ok := b.inbox.pop(); ok; d, ok = b.inbox.pop() {
			in, _ := d.batch.(*batch[[]string])
			if in == nil {
				continue
			}
			if got := len(in.tuples) + len(in.undecodable); got != d.load.tuples {
				t.Fatalf("a batch of %d tuples is counted as %d", got, d.load.tuples)
			}
			for _, tuple := range in.tuples {
				anchors := []acker.Anchor{tuple.anchor}
				if tuple.anchor.Root == 0 {
					anchors = in.kept(tuple.anchor)
				}
				for _, a := range anchors {
					b.outbox.ack(a.Root, a.Edges) // panics for an unknown spout
				}
			}
		}
	})
}

func TestByeCountsOnlyOnceItHasBeenReceived(t *testing.T) {
	ours, theirs := idleWorker(t, 0).peers[1], idleWorker(t, 1).peers[0]
	carry := func(from, to *Peer) {
		message, err := from.Outgoing(t.Context(), nil)
		if err = errors.Join(err, to.Incoming(message)); err != nil {
			t.Fatal(err)
		}
	}
	finished := func() bool {
		select {
		case <-ours.finished:
			return true
		default:
			return false
		}
	}
	ours.sendBye()
	ours.Close(io.ErrUnexpectedEOF)
	if finished() {
		t.Fatal("it parted, though its bye was lost")
	}
	ours.Open(1)
	carry(ours, theirs)
	carry(theirs, ours)
	if !finished() {
		t.Error("it has not parted, though its bye was answered")
	}
	for range 2 { // also after dialling the same process again
		theirs.Close(io.EOF)
		if len(theirs.worker.Problems()) > 0 || theirs.worker.mailboxes[1].mail.lost {
			t.Error("the exit of a drained peer was taken for a loss")
		}
		theirs.Open(1)
	}
}
