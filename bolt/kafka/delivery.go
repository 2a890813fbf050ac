package kafka

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/topo/topo/topology"
)

// A delivery is a record that is being written. It keeps its state from one Write to the next.
type delivery struct {
	Record
	size      int
	partition int32 // chosen before each sending
	settled   bool
	// While the delivery is in a round, err is the error of its delivery report, or errNoReport. Once it is settled,
	// err is its outcome: nil or a permanent error.
	err error
}

var errNoReport = errors.New("no delivery report")

func (d *delivery) settle(outcome error) { d.settled, d.err = true, outcome }

func (d *delivery) refuse(why string) {
	d.settle(topology.Permanent(fmt.Errorf("kafka: topic %q cannot take this record of about %d bytes: %s",
		d.Topic, d.size, why)))
}

// A deliveryPool saves an allocation for each record. Any goroutine may call put, but only the task's calls get.
type deliveryPool struct {
	batches sync.Pool // of *[]*delivery
	spare   []*delivery
}

func (p *deliveryPool) get() *delivery {
	if len(p.spare) == 0 {
		batch, ok := p.batches.Get().(*[]*delivery)
		if !ok {
			return new(delivery)
		}
		p.spare = *batch
	}
	d := p.spare[0]
	p.spare[0], p.spare = nil, p.spare[1:]
	return d
}

// put recycles a batch whose records have all been written.
func (p *deliveryPool) put(batch []*delivery) {
	for _, d := range batch {
		*d = delivery{}
	}
	p.batches.Put(new(slices.Clone(batch)))
}
