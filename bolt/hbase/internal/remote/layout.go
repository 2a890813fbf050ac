package remote

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// metaRegion is the one region of hbase:meta, the table that lists all others.
var metaRegion = []byte("hbase:meta,,1")

// A Layout is a table's regions as they were at one moment. It is immutable.
type Layout struct {
	table string
	// Regions are in key order and cover every key. A key range without an open region is a Region too, and calls to it
	// fail with a transient error.
	Regions []Region
}

// A Region is a range of a table's keys, and the server that holds it.
type Region struct {
	Name        []byte // "TABLE,START,ID.HASH."
	Start, Stop []byte // an empty Stop is the end of the table

	addr   string // empty if no server holds it
	layout *Layout
}

// Find returns the index of the region that holds key.
func (l *Layout) Find(key []byte) int {
	return sort.Search(len(l.Regions), func(i int) bool { return bytes.Compare(l.Regions[i].Start, key) > 0 }) - 1
}

// Layout returns the regions of a table, which is "name" or "namespace:name".
// The answer is cached until a call to one of them fails.
func (c *Cluster) Layout(ctx context.Context, table string) (*Layout, error) {
	return c.layouts.get(ctx, table, func() (layout *Layout, err error) {
		var rows catalog
		err = c.withServer(c.life, metaNode, func(addr string) error { return c.readMeta(addr, table, &rows) })
		if err != nil {
			return nil, fmt.Errorf("finding table %s: %w", table, err)
		}
		return rows.layout(table)
	})
}

// Knows reports whether a table's layout is cached.
func (c *Cluster) Knows(table string) bool {
	_, known := c.layouts.values.Load(table)
	return known
}

// PingMeta makes one call to the server of hbase:meta.
func (c *Cluster) PingMeta(ctx context.Context) error {
	return c.withServer(ctx, metaNode, func(addr string) error { return c.send(ctx, regionService, addr, ping()) })
}

// readMeta reads the rows of hbase:meta about a table: "TABLE", which holds its
// state, and "TABLE,START,ID" for each region.
func (c *Cluster) readMeta(addr, table string, into *catalog) error {
	send := func(r *request) error { return c.send(c.life, regionService, addr, r) }
	// hbase:meta sorts by table first, and a space is below any legal character.
	scan := &pb.Scan{StartRow: []byte(table), StopRow: []byte(table + " ,,0")}
	for {
		page, err := readPage(send, metaRegion, scan, false)
		if err != nil {
			return err
		}
		for cells := range page.Rows() {
			if err := into.add(cells); err != nil {
				return err
			}
			scan.StartRow = append(slices.Clip(cells[0].Row), 0)
		}
		if !page.More {
			return nil
		}
	}
}

// toRegion makes one call to a region's server.
func (c *Cluster) toRegion(ctx context.Context, r *Region, req *request) error {
	if r.addr == "" {
		return Transientf("a region of table %s is not on any server", r.layout.table)
	}
	return c.send(ctx, regionService, r.addr, req)
}

// invalidateLayout forgets the layout that r came from, if err may mean that the layout is stale.
func (c *Cluster) invalidateLayout(r *Region, err error) {
	if IsTransient(err) && !isBusy(err) {
		c.layouts.forget(r.layout.table, r.layout)
	}
}

// The values of a table's state in hbase:meta. Enabled is zero.
const (
	stateDisabled  = 1
	stateDisabling = 2
	stateEnabling  = 3
)

// A catalog collects what hbase:meta says about one table.
type catalog struct {
	listed  bool
	state   uint64
	regions []Region
}

// add applies one row of hbase:meta.
func (t *catalog) add(cells []Cell) error {
	var info *pb.RegionInfo
	var addr string
	for _, cell := range cells {
		switch string(cell.Family) + ":" + string(cell.Qualifier) {
		case "table:state": // a message whose only field is the state
			t.listed = true
			t.state, _ = protowire.ConsumeVarint(cell.Value[min(1, len(cell.Value)):])
		case "info:server":
			addr = string(cell.Value)
		case "info:regioninfo":
			t.listed = true
			info = new(pb.RegionInfo)
			if err := proto.Unmarshal(bytes.TrimPrefix(cell.Value, pbMagic), info); err != nil {
				return fmt.Errorf("row %q of hbase:meta is damaged: %w", cell.Row, err)
			}
		}
	}
	// The parent of a split stays listed for a while, beside its daughters.
	if info != nil && !info.GetOffline() && !info.GetSplit() {
		name := bytes.Clone(cells[0].Row)
		t.regions = append(t.regions, Region{Name: name, Start: info.GetStartKey(), Stop: info.GetEndKey(), addr: addr})
	}
	return nil
}

// layout arranges the regions so that they cover every key once. During a split or a merge, hbase:meta can have
// overlaps and holes. Either choice in an overlap is safe, since a server refuses calls to a region that it has closed.
func (t *catalog) layout(table string) (*Layout, error) {
	switch {
	case !t.listed:
		return nil, fmt.Errorf("%w: %s", ErrNoTable, table)
	case t.state == stateDisabled || t.state == stateDisabling:
		return nil, fmt.Errorf("table %s is disabled: enable it in HBase's shell", table)
	case t.state == stateEnabling:
		return nil, Transientf("table %s is still being created or enabled", table)
	}
	l := &Layout{table: table}
	var covered []byte
	for _, r := range t.regions {
		if order := bytes.Compare(r.Start, covered); order < 0 {
			continue
		} else if order > 0 {
			l.Regions = append(l.Regions, Region{Start: covered, Stop: r.Start, layout: l})
		}
		r.layout = l
		l.Regions = append(l.Regions, r)
		if covered = r.Stop; len(covered) == 0 {
			return l, nil
		}
	}
	l.Regions = append(l.Regions, Region{Start: covered, layout: l})
	return l, nil
}

func specifier(name []byte) *pb.RegionSpecifier {
	return &pb.RegionSpecifier{Type: pb.RegionSpecifier_REGION_NAME.Enum(), Value: name}
}
