package kafka

import (
	"context"
	"time"
)

// A fetcher gets the records of some leases from their leaders. It finds leaders and rides out lost connections by
// itself, and leaves every decision about a position to the member. There are two: franzFetcher and pollFetcher.
//
// Its methods are called on one goroutine.
type fetcher interface {
	// follow sets the leases to fetch. One that it was not following starts at the anchor of its position.
	follow(leases []*lease)

	// fetch waits for the next batch, whose records it puts in the given room. It may return an empty batch at any
	// time, and does soon after ctx has ended or interrupt is closed. An error is the end of the fetcher.
	fetch(ctx context.Context, interrupt <-chan struct{}, room []Record) (batch, error)

	close()
}

// maxBatchBytes is the size of keys and values at which a batch ends.
const maxBatchBytes = 256 << 10

// A batch is some records of one partition, in order, that were written under one leader.
type batch struct {
	lease   *lease
	records []Record
	epoch   int32
	next    int64 // no record below it remains
	// confirmAfter is set if the records may be of a later topic of the same name. They are not if the topic still had
	// the lease's id after this time.
	confirmAfter time.Time

	// fault takes the place of the records. If there is no lease, the fetcher cannot tell which one it is of.
	fault *fault
}

// A fault is why a partition cannot be fetched from its position. With no field set, its topic may have been re-created.
type fault struct {
	err        error // one that no other position would fix
	outOfRange bool
	truncation *truncation
	at         time.Time
}

// A truncation is a leader's word that its log lacks records which an earlier leader had.
type truncation struct {
	at      int64 // the logs are the same below this offset
	high    int64 // the earlier log is known to have reached this one
	elected bool  // there has been an election, so this is not just a re-created topic with a shorter log
}
