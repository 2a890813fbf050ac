//go:build services

package sinktest_test

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/sinktest"
	"github.com/topo/topo/internal/testkit/proxytest"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

// proxyHBase returns the address of a ZooKeeper that leads clients to the region server through the returned proxy.
func proxyHBase(t *testing.T) (zooKeeper string, regionServer *proxytest.Proxy) {
	const port = testserver.RegionServerPort
	regionServer = newRewritingProxy(t, fmt.Sprint("127.0.0.1:", port))
	inCatalog := func(port int) []byte { return fmt.Append(nil, "localhost:", port) }
	regionServer.Rewrite(inCatalog(port), inCatalog(regionServer.Port()))

	front := newRewritingProxy(t, testserver.ZooKeeperAddr)
	inZnode := func(port int) []byte { return binary.AppendUvarint([]byte("localhost\x10"), uint64(port)) }
	front.Rewrite(inZnode(port), inZnode(regionServer.Port()))
	return front.Addr(), regionServer
}

func TestHBase(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Sink[hbase.Row] {
		spec := &hbase.TableSpec{Families: []string{"d"}}
		direct, err := hbase.Open(hbase.Config{ZooKeeper: testserver.ZooKeeperAddr, Create: spec, Timeout: time.Minute}, nil)
		must(t, err)
		t.Cleanup(func() { direct.Close() })
		tables := [2]string{testserver.UniqueName(t), testserver.UniqueName(t)}
		row := func(table, key string, value []byte) hbase.Row {
			return hbase.Row{Table: table, Key: []byte(key), Cells: []hbase.Cell{{Family: "d", Qualifier: "v", Value: value}}}
		}
		// The sink creates no table. The client does, on a first row, whose key sorts before the records'.
		create := func(table string) { must(t, direct.Write(t.Context(), []hbase.Row{row(table, "!", nil)})) }
		blocked := false
		zooKeeper, proxy := proxyHBase(t)
		cfg := hbase.Config{ZooKeeper: zooKeeper, FlushAfter: sinktest.FlushAfter, Timeout: 2 * time.Second}

		return sinktest.Sink[hbase.Row]{
			Value: func(r sinktest.Record) hbase.Row {
				value := []byte("text")
				if r.Rejected {
					value = make([]byte, 11<<20)
				}
				return row(tables[r.Destination], strconv.Itoa(r.ID), value)
			},
			RejectReason: "too large",
			Add: func(topo *topology.Topology, in topology.Input[hbase.Row]) {
				create(tables[0])
				if !blocked {
					create(tables[1])
				}
				topology.AddBolt(topo, "sink", in, hbase.Bolt(cfg, same[hbase.Row]), topology.Tasks(2))
			},
			Stored: func(destination int) (ids []int) {
				for r, err := range direct.Scan(t.Context(), hbase.ScanSpec{Table: tables[destination], Start: []byte("0")}) {
					must(t, err)
					ids = append(ids, number(t, string(r.Key)))
				}
				return ids
			},
			Block: func() func() {
				blocked = true
				return func() { create(tables[1]) }
			},
			Outage: proxy.Cut,
		}
	})
}
