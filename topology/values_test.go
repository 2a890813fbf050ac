package topology_test

import (
	"context"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
	"github.com/topo/topo/topology/topotest"
)

func TestBigNumbersAreKeptByAddressThroughARestart(t *testing.T) {
	type payment struct {
		From   netip.Addr
		Amount big.Rat
	}
	synctest.Test(t, func(t *testing.T) {
		top := topology.New("test")
		totals := topology.NewState[netip.Addr, big.Rat]("totals")
		payments := topology.AddSpout(top, "payments", spout.Values[payment]())
		topology.AddBolt(top, "sum", topology.Fields(payments, func(p payment) netip.Addr { return p.From }),
			bolt.Func(func(c *topology.Context, p payment, out topology.Stream[string]) error {
				total := totals.Update(c, p.From)
				out.Emit(c, total.Add(total, &p.Amount).String())
				return nil
			}), topology.Keep(totals), topology.Tasks(3))
		tt := topotest.New(t, top)
		in, out := topotest.Feed[payment](tt, "payments"), topotest.Collect[string](tt, "sum")
		third := payment{netip.MustParseAddr("fe80::1%eth0"), *big.NewRat(1, 3)}
		in.Send(third, payment{From: netip.MustParseAddr("192.0.2.1")})
		if err := tt.Drain(); err != nil {
			t.Fatal(err)
		}
		in.Send(third)
		if got := strings.Join(out.Take(), " "); got != "1/3 0/1 2/3" {
			t.Errorf("got the totals %s", got)
		}
	})
}

type tickWithoutOutput struct{}

func (tickWithoutOutput) Execute(*topology.Context, int, topology.None) error { return nil }
func (tickWithoutOutput) Tick(*topology.Context) error                        { return nil }

func TestASignatureInAMessageSaysNone(t *testing.T) {
	top := topology.New("test")
	topology.AddBolt(top, "b", topology.AddSpout(top, "in", spout.Values(1)).Shuffle(),
		func(context.Context, topology.Task) (b tickWithoutOutput, _ error) { return b, nil }, topology.TickEvery(time.Second))
	const want = "make it a func(*topology.Context, topology.None) error"
	if _, err := top.Graph(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
