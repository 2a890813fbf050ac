package kafka

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/topo/topo/topology"
)

// A delivery is a record on its way. It keeps its state from one Write to the next.
type delivery struct {
	Record
	size      int
	partition int32 // chosen before each sending
	settled   bool
	// err is the verdict of its report, or errNoReport, while it is in a round. Once it is settled, err is its outcome:
	// nil or Permanent.
	err error
}

var errNoReport = errors.New("no delivery report")

func (d *delivery) settle(outcome error) { d.settled, d.err = true, outcome }

func (d *delivery) refuse(why string) {
	d.settle(topology.Permanent(fmt.Errorf("kafka: topic %q cannot take this record of about %d bytes: %s",
		d.Topic, d.size, why)))
}

// A deliveryPool saves an allocation for each record. Deliveries come back a batch at a time, on any goroutine, and are
// given out on the task's.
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

// put takes back a batch that has been written whole.
func (p *deliveryPool) put(batch []*delivery) {
	for _, d := range batch {
		*d = delivery{}
	}
	p.batches.Put(new(slices.Clone(batch)))
}
