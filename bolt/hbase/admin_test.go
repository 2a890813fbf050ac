//go:build services

package hbase_test

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/hbase/internal/remote"
	"github.com/topo/topo/internal/testkit/testserver"
)

// patient is a timeout that a healthy HBase on a loaded machine keeps within.
const patient = 2 * time.Minute

// shared configures the shared HBase, to create tables with the family "d".
func shared(splitKeys ...string) hbase.Config {
	spec := &hbase.TableSpec{Families: []string{"d"}}
	for _, key := range splitKeys {
		spec.SplitKeys = append(spec.SplitKeys, []byte(key))
	}
	return hbase.Config{ZooKeeper: testserver.ZooKeeperAddr, Timeout: patient, Create: spec}
}

func mustScan(t testing.TB, c *hbase.Client, spec hbase.ScanSpec) []hbase.Row {
	t.Helper()
	rows, err := scan(t, c, spec)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

// An admin does to one table of the shared HBase what an operator would.
type admin struct {
	t     testing.TB
	table string
}

func (a admin) name() *pb.TableName { return remote.TableName(a.table) }

// try runs do with a new connection, which has nothing cached.
func (a admin) try(do func(context.Context, *remote.Cluster) error) error {
	c := remote.New([]string{testserver.ZooKeeperAddr}, "/hbase", patient, slog.New(slog.DiscardHandler))
	defer c.Close()
	return c.Retry(a.t.Context(), func() error { return do(a.t.Context(), c) })
}

func (a admin) must(do func(context.Context, *remote.Cluster) error) {
	a.t.Helper()
	if err := a.try(do); err != nil {
		a.t.Fatal(err)
	}
}

// run starts a procedure on the master, as soon as that accepts it, and waits
// for its end.
func (a admin) run(method string, param proto.Message) {
	a.t.Helper()
	var reply pb.DisableTableResponse // they all give the procedure's id alike
	eventually(a.t, func() error {
		return a.try(func(ctx context.Context, c *remote.Cluster) error { return c.Master(ctx, method, param, &reply) })
	})
	a.must(func(ctx context.Context, c *remote.Cluster) error { return c.Procedure(ctx, reply.GetProcId()) })
}

func (a admin) create(settings ...*pb.NameStringPair) {
	a.run("CreateTable", &pb.CreateTableRequest{TableSchema: &pb.TableSchema{
		TableName: a.name(), ColumnFamilies: []*pb.ColumnFamilySchema{{Name: []byte("d")}}, Configuration: settings,
	}})
}

func (a admin) disable() { a.run("DisableTable", &pb.DisableTableRequest{TableName: a.name()}) }
func (a admin) enable()  { a.run("EnableTable", &pb.EnableTableRequest{TableName: a.name()}) }

func (a admin) drop() {
	a.disable()
	a.run("DeleteTable", &pb.DeleteTableRequest{TableName: a.name()})
}

func (a admin) addFamily(name string) {
	family := &pb.ColumnFamilySchema{Name: []byte(name)}
	a.run("AddColumn", &pb.AddColumnRequest{TableName: a.name(), ColumnFamilies: family})
}

func (a admin) layout() (layout *remote.Layout) {
	a.must(func(ctx context.Context, c *remote.Cluster) (err error) {
		layout, err = c.Layout(ctx, a.table)
		return err
	})
	return layout
}

func (a admin) regionOf(key string) remote.Region {
	layout := a.layout()
	return layout.Regions[layout.Find([]byte(key))]
}

func (a admin) split(key string) {
	region := a.regionOf(key)
	idText, _, _ := bytes.Cut(region.Name[bytes.LastIndexByte(region.Name, ',')+1:], []byte("."))
	id, _ := strconv.ParseUint(string(idText), 10, 64)
	info := marshal(&pb.RegionInfo{RegionId: &id, TableName: a.name(), StartKey: region.Start, EndKey: region.Stop})
	// gohbase's types are older than this call: 1 is the region, 2 the key.
	raw := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), info)
	raw = protowire.AppendString(protowire.AppendTag(raw, 2, protowire.BytesType), key)
	param := new(pb.IsMasterRunningRequest)
	param.ProtoReflect().SetUnknown(raw)
	a.run("SplitRegion", param)
}

// move closes a region and opens it again, which is all that a move can be with
// one region server.
func (a admin) move(key string) {
	region := &pb.RegionSpecifier{Type: pb.RegionSpecifier_REGION_NAME.Enum(), Value: a.regionOf(key).Name}
	a.run("UnassignRegion", &pb.UnassignRegionRequest{Region: region})
	a.run("AssignRegion", &pb.AssignRegionRequest{Region: region})
}
