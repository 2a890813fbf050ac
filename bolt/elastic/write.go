package elastic

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/internal/bisect"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/topology"
)

// busyPause is the wait before a busy server is asked again within a Write. Longer waits are the caller's.
const busyPause = 100 * time.Millisecond

// Write stores docs, which may be for several indices, and returns nil once the server has confirmed them all. Of
// documents that share an index and an id, the last wins. It is the [bolt.Writer] of [Bolt].
//
// Any error is a [bolt.ItemErrors]. Each of its errors is marked by [topology.Permanent], if that document cannot be
// stored, or else by [topology.Unavailable]. Write does not wait for an outage to end.
//
// The documents go in one request. That is halved if it is too large, if it is refused whole for something in it, or
// if the server is too busy for it twice.
func (c *Client) Write(ctx context.Context, docs []Document) error {
	w := &write{client: c, ctx: ctx, docs: docs}
	at := w.admit()
	if len(at) > 0 {
		bisect.Run(at, w.store)
		w.dropSuperseded(at)
	}
	if slices.ContainsFunc(w.errs, func(err error) bool { return err != nil }) {
		return w.errs
	}
	return nil
}

// A write is the state of one call of Write. Its methods take ascending positions in docs.
type write struct {
	client *Client
	ctx    context.Context
	docs   []Document
	errs   bolt.ItemErrors // nil until something fails

	accepted bool  // the server has accepted a request, even if it refused the documents
	outage   error // once set, nothing more is sent, and it is the result of all remaining documents
}

func (w *write) fail(err error, at ...int) {
	if w.errs == nil {
		w.errs = make(bolt.ItemErrors, len(w.docs))
	}
	for _, i := range at {
		w.errs[i] = err
	}
}

// admit returns the positions of the documents that can be sent, and fails the others.
func (w *write) admit() []int {
	at := make([]int, 0, len(w.docs))
	indices := map[string]error{}
	for i, d := range w.docs {
		err, known := indices[d.Index]
		if !known {
			err = w.prepare(d.Index)
			indices[d.Index] = err
		}
		if err == nil {
			err = topology.Permanent(d.check())
		}
		if err != nil {
			w.fail(err, i)
		} else {
			at = append(at, i)
		}
	}
	return at
}

func (w *write) prepare(index string) error {
	if err := checkIndex(index); err != nil || w.client.prepare == nil {
		return topology.Permanent(err)
	}
	err := w.client.prepare(w.ctx, w.client, index)
	if topology.IsPermanent(err) {
		return err
	}
	return topology.Unavailable(err)
}

// store gives each document its result. If the request is refused as a whole for something in it, store returns the
// documents, to be sent in halves.
func (w *write) store(at []int) []int { return w.attempt(at, false) }

// storeAgain is store for documents that a busy server has turned away before.
func (w *write) storeAgain(at []int) []int { return w.attempt(at, true) }

func (w *write) attempt(at []int, wasBusy bool) (suspects []int) {
	if w.outage != nil {
		w.fail(w.outage, at...)
		return nil
	}
	if w.errs != nil {
		w.fail(nil, at...)
	}
	err := w.send(at)
	refused, _ := errors.AsType[*Error](err)
	switch {
	case err == nil:
		w.accepted = true
		w.retryBusy(at, wasBusy)
	case isBusy(err):
		w.fail(topology.Unavailable(err), at...)
		w.retryBusy(at, wasBusy)
	case refused != nil && refused.blamesContent() && len(at) > 1:
		w.client.log.Debug("halving a bulk request", "documents", len(at), "error", err)
		return at
	case refused != nil && refused.blamesContent():
		w.failAlone(at[0], refused)
	default:
		w.outage = topology.Unavailable(err)
		w.fail(w.outage, at...)
	}
	return nil
}

// send makes one request, and repeats it for the documents whose stored versions are ahead of the client's.
func (w *write) send(at []int) error {
	const maxTries = 4
	for try := 1; ; try++ {
		var behind []int
		err := w.client.send(w.ctx, w.docs, at, func(i int, why *Error) {
			w.fail(why.outcome(w.docs[i].Index), i)
			if w.client.versions.catchUp(why) {
				behind = append(behind, i)
			}
		})
		if err != nil || behind == nil || try == maxTries {
			return err
		}
		w.dropSuperseded(at)
		at = slices.DeleteFunc(behind, func(i int) bool { return w.errs[i] == nil })
		if len(at) == 0 {
			return nil
		}
		w.fail(nil, at...)
	}
}

// retryBusy resends the documents that a busy server has turned away. It sends them together as long as some get
// stored, and then in halves, because a request can be larger than the server will ever have room for.
func (w *write) retryBusy(at []int, wasBusy bool) {
	if w.errs == nil {
		return
	}
	w.dropSuperseded(at)
	busy := slices.DeleteFunc(slices.Clone(at), func(i int) bool { return !isBusy(w.errs[i]) })
	if len(busy) == 0 {
		return
	}
	stuck := wasBusy && len(busy) == len(at)
	if stuck && len(busy) == 1 {
		w.outage = w.errs[busy[0]]
		return
	}
	if !wait.Sleep(w.ctx, busyPause) {
		return
	}
	if stuck {
		w.client.log.Debug("halving a bulk request", "documents", len(busy), "error", w.errs[busy[0]])
		bisect.Halves(busy, w.storeAgain)
	} else {
		bisect.Run(busy, w.storeAgain)
	}
}

// failAlone settles a document whose request was refused although it was the only document. The document is at fault
// only if some other request gets through, because a misconfigured proxy answers 400 to everything.
func (w *write) failAlone(i int, why *Error) {
	if !w.accepted {
		if err := w.client.probe(w.ctx); err != nil {
			w.outage = topology.Unavailable(err)
			w.fail(w.outage, i)
			return
		}
		w.accepted = true
	}
	w.fail(why.outcome(w.docs[i].Index), i)
}

// dropSuperseded treats a waiting document as stored if a later document with its id has been stored. Sending it again
// would bring back the older content.
func (w *write) dropSuperseded(at []int) {
	if w.errs == nil || !slices.ContainsFunc(at, func(i int) bool { return topology.IsUnavailable(w.errs[i]) }) {
		return
	}
	stored := map[[2]string]bool{}
	for _, i := range slices.Backward(at) {
		key := [2]string{w.docs[i].Index, w.docs[i].ID}
		if w.errs[i] == nil {
			stored[key] = true
		} else if stored[key] && topology.IsUnavailable(w.errs[i]) {
			w.errs[i] = nil
		}
	}
}
