package kafka

import (
	"context"
	"time"
)

// A fetcher reads the records of some leases from their leaders. It finds leaders and reconnects by itself, and leaves
// every decision about a position to the member. The two implementations are franzFetcher and pollFetcher.
//
// Its methods are called on one goroutine.
type fetcher interface {
	// follow sets the leases to fetch. A newly followed lease starts at the anchor of its position.
	follow(leases []*lease)

	// fetch waits for the next batch, and stores its records in buf. It may return an empty batch at any time, and does
	// so soon after ctx ends or interrupt is closed. After an error the fetcher can only be closed.
	fetch(ctx context.Context, interrupt <-chan struct{}, buf []Record) (batch, error)

	close()
}

// maxBatchBytes is the size of keys and values at which a batch ends.
const maxBatchBytes = 256 << 10

// A batch is some records of one partition, in order, that were written under one leader.
type batch struct {
	lease   *lease
	records []Record
	epoch   int32
	next    int64 // the offset to read after this batch
	// confirmAfter is set if the records were fetched by topic name, and so may come from a re-created topic. They are
	// known to be good once the topic has been seen with the lease's id after this time.
	confirmAfter time.Time

	// fault, if set, replaces the records. lease is nil if the fetcher cannot tell which lease has the fault.
	fault *fault
}

// A fault says why a partition cannot be fetched from its position. If it names no reason, the topic may have been
// re-created.
type fault struct {
	err        error // an error that moving the position would not fix
	outOfRange bool
	truncation *truncation
	at         time.Time
}

// A truncation reports that the leader's log lacks records that an earlier leader had.
type truncation struct {
	at      int64 // the logs are the same below this offset
	high    int64 // the earlier log is known to have reached this offset
	elected bool  // there has been an election, so this is not just a re-created topic with a shorter log
}
