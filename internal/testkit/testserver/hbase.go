package testserver

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

// ZooKeeperAddr is the address through which clients find the shared HBase.
const ZooKeeperAddr = "127.0.0.1:12181"

// MasterPort is where the shared HBase sends clients to create tables.
const MasterPort = 12182

// RegionServerPort is where the shared HBase sends clients for its rows.
const RegionServerPort = 12183

const hbaseVersion = "2.6.4-hadoop3"

// StartHBase starts a private HBase: a master, a region server and ZooKeeper in one process.
func StartHBase(t testing.TB) *Server {
	t.Helper()
	return startPrivate(t, hbaseKind)
}

// HBaseClassPath returns a Java class path that holds HBase's own client.
func HBaseClassPath(t testing.TB) string {
	t.Helper()
	dir, err := hbaseKind.fetch(t.Context())
	check(t, err)
	return jars(dir)
}

var hbaseKind = &kind{
	name:    "hbase",
	ports:   []int{12181, MasterPort, RegionServerPort}, // ZooKeeper, master, region server
	fetch:   mavenJars("hbase", "org.apache.hbase:hbase-server:"+hbaseVersion),
	setUp:   setUpHBase,
	command: hbaseCommand,
	probe:   probeHBase,
}

// hbaseCommand uses the parallel collector, which costs the least CPU overall because it has no concurrent threads.
func hbaseCommand(in *instance) []string {
	argv := java("-Xmx2g", "-XX:+UseParallelGC", "-XX:ParallelGCThreads=2", "--add-modules", "jdk.unsupported")
	if os.Getenv("TOPO_TEST_LONG") == "0" { // short tests end before the optimizing compiler pays for itself
		argv = append(argv, "-XX:TieredStopAtLevel=1")
	}
	for _, pkg := range []string{
		"java.io", "java.nio", "sun.nio.ch", "java.lang", "java.lang.reflect", "java.util", "java.util.concurrent",
		"jdk.internal.ref", "jdk.internal.misc",
	} {
		argv = append(argv, "--add-opens", "java.base/"+pkg+"=ALL-UNNAMED")
	}
	classPath := in.dir + string(os.PathListSeparator) + jars(in.program)
	return append(argv, "-cp", classPath, "org.apache.hadoop.hbase.master.HMaster", "start")
}

const hbaseLogSettings = `log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d %p %c{1}: %m%n
`

func setUpHBase(_ context.Context, in *instance) error {
	var site strings.Builder
	site.WriteString("<configuration>\n")
	for _, p := range [][2]string{
		{"hbase.tmp.dir", "${user.dir}/data"},
		{"hbase.cluster.distributed", "false"},
		{"hbase.unsafe.stream.capability.enforce", "false"},
		{"hbase.wal.provider", "filesystem"},
		{"hbase.zookeeper.quorum", "127.0.0.1"},
		{"hbase.zookeeper.property.clientPort", strconv.Itoa(in.ports[0])},
		{"hbase.master.port", strconv.Itoa(in.ports[1])},
		{"hbase.regionserver.port", strconv.Itoa(in.ports[2])},
		{"hbase.master.ipc.address", "127.0.0.1"},
		{"hbase.regionserver.ipc.address", "127.0.0.1"},
		{"hbase.master.info.port", "-1"},
		{"hbase.regionserver.info.port", "-1"},
		{"hbase.master.hostname", "localhost"},
		{"hbase.unsafe.regionserver.hostname", "localhost"},
		// With its default session of 10 s, a standalone HBase aborts after a Pause or a stall of a busy machine.
		// ZooKeeper allows sessions of up to 20 ticks.
		{"zookeeper.session.timeout.localHBaseCluster", "120000"},
		{"hbase.zookeeper.property.tickTime", "6000"},
	} {
		fmt.Fprintf(&site, "<property><name>%s</name><value>%s</value></property>\n", p[0], p[1])
	}
	site.WriteString("</configuration>\n")
	return errors.Join(
		writeFile(in.dir, "hbase-site.xml", site.String()),
		writeFile(in.dir, "log4j.properties", hbaseLogSettings))
}

// probeHBase asks the master for its tables, which it refuses until it is fully initialised. The call is made by hand
// because gohbase would leave goroutines and log lines behind in the test's process.
func probeHBase(ctx context.Context, in *instance) error {
	hello, helloErr := proto.Marshal(protoadapt.MessageV2Of(&pb.ConnectionHeader{
		UserInfo:    &pb.UserInformation{EffectiveUser: new("probe")},
		ServiceName: new("MasterService"),
	}))
	header, headerErr := proto.Marshal(protoadapt.MessageV2Of(&pb.RequestHeader{
		CallId: new(uint32(1)), MethodName: new("GetTableDescriptors"), RequestParam: new(true),
	}))
	if err := errors.Join(helloErr, headerErr); err != nil {
		return err
	}
	call := protowire.AppendBytes(protowire.AppendBytes(nil, header), nil) // the request itself has no fields
	out := []byte("HBas\x00\x50")                                          // version 0, simple authentication
	for _, frame := range [][]byte{hello, call} {
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(frame))), frame...)
	}
	conn, err := sendProbe(ctx, loopback(in.ports[1]), out)
	if err != nil {
		return err
	}
	r := bufio.NewReader(conn)
	if _, err := r.Discard(4); err != nil { // the frame's length
		return err
	}
	var reply pb.ResponseHeader
	if err := protodelim.UnmarshalFrom(r, protoadapt.MessageV2Of(&reply)); err != nil {
		return err
	}
	if reply.Exception != nil {
		return errors.New(reply.Exception.GetExceptionClassName())
	}
	return nil
}
