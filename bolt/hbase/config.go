package hbase

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	defaultPort    = "2181"
	defaultZnode   = "/hbase"
	defaultTimeout = 15 * time.Second

	// maxTTL is the longest that HBase can hold: its 32 bits of seconds, less
	// the value that means for ever.
	maxTTL = (math.MaxInt32 - 1) * time.Second
)

var compressions = []string{"NONE", "GZ", "SNAPPY", "LZ4", "ZSTD", "LZO", "BZIP2", "LZMA", "BROTLI"}

// Config says where HBase is and how to write to it. Only ZooKeeper is needed.
type Config struct {
	// ZooKeeper lists the quorum: "host:port,host:port". The port defaults to 2181.
	ZooKeeper string
	// Znode is HBase's zookeeper.znode.parent. The default is "/hbase".
	Znode string
	// FlushAfter is the longest that a row waits in the bolt for its batch to fill.
	// The default is one second.
	FlushAfter time.Duration
	// Timeout is how long a server may stay silent, and how long a moving
	// region is waited for, before that counts as an outage. The default is 15
	// seconds. The bolt outlasts any outage; a Client's call fails.
	Timeout time.Duration
	// Create describes the tables to create on first use. If it is nil, rows
	// for a missing table wait until someone creates it.
	Create *TableSpec
}

// A TableSpec describes new tables; [Client.Alter] changes one that exists. Every
// family keeps one version of a cell.
type TableSpec struct {
	// Families names the column families, at least one.
	Families []string
	// TTL is how long cells live, rounded up to a second. Zero means for ever.
	TTL time.Duration
	// Compression names one of HBase's algorithms, such as "gz" or "snappy".
	// The servers must have its codec. The default is none.
	Compression string
	// NoBloomFilter leaves out HBase's filter of row keys, which only speeds
	// up a Get of one row. For a table that is read by scans, that saves the
	// servers work at each flush and compaction.
	NoBloomFilter bool
	// SplitKeys are the boundaries between a new table's regions, in any order.
	SplitKeys [][]byte
	// Attributes, if set, returns what to store with a new table, for [Client.Describe].
	Attributes func(table string) map[string]string
	// Admit, if set, decides whether a missing table may be created, given the
	// names of all that exist. If it returns an error, the rows for that table
	// fail permanently with it.
	//
	// Admit is asked again, and the table created, under a lock in ZooKeeper. So a limit on the number of tables holds
	// across tasks, processes and restarts. Admit may be called concurrently, and more than once for a table. For two
	// seconds after a refusal it is first called with the same list of names, so that a flood of refusals costs HBase
	// nothing.
	Admit func(table string, existing []string) error
}

// Validate reports the first setting that cannot work. It connects to nothing.
func (c Config) Validate() error {
	if _, err := parseQuorum(c.ZooKeeper); err != nil {
		return err
	}
	switch znode := c.znode(); {
	case !path.IsAbs(znode) || strings.ContainsFunc(znode, unicode.IsControl):
		return fmt.Errorf("znode %q must be an absolute path, such as %s", c.Znode, defaultZnode)
	case c.FlushAfter < 0:
		return fmt.Errorf("FlushAfter %v is negative", c.FlushAfter)
	case c.Timeout < 0:
		return fmt.Errorf("timeout %v is negative", c.Timeout)
	case c.Create != nil:
		return c.Create.validate()
	}
	return nil
}

func (c Config) znode() string { return path.Clean(cmp.Or(c.Znode, defaultZnode)) }

// parseQuorum returns each server as host:port.
func parseQuorum(list string) ([]string, error) {
	var servers []string
	for _, server := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if strings.Contains(server, "/") {
			return nil, fmt.Errorf("ZooKeeper address %q must be host:port alone; a path goes in the znode", server)
		}
		host, port, err := net.SplitHostPort(server)
		if err != nil {
			host, port, err = net.SplitHostPort(server + ":" + defaultPort)
		}
		if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 || host == "" {
			return nil, fmt.Errorf("ZooKeeper address %q is not host:port", server)
		}
		servers = append(servers, net.JoinHostPort(host, port))
	}
	if len(servers) == 0 {
		return nil, errors.New("no ZooKeeper address: give HBase's quorum, such as localhost:2181")
	}
	return servers, nil
}

func (s *TableSpec) validate() error {
	if len(s.Families) == 0 {
		return errors.New("a new table needs at least one family")
	}
	for i, family := range s.Families {
		if err := checkFamily(family); err != nil {
			return err
		}
		if slices.Contains(s.Families[:i], family) {
			return fmt.Errorf("family %q is named twice", family)
		}
	}
	if s.TTL < 0 || s.TTL > maxTTL {
		return fmt.Errorf("time to live %v must be between zero, for ever, and 68 years", s.TTL)
	}
	if !slices.Contains(compressions, s.compression()) {
		return fmt.Errorf("compression %q is not one of %s",
			s.Compression, strings.ToLower(strings.Join(compressions, ", ")))
	}
	for _, key := range s.SplitKeys {
		if len(key) == 0 || len(key) > maxKey {
			return fmt.Errorf("a split key has %d bytes; it must have 1 to %d", len(key), maxKey)
		}
	}
	return nil
}

func (s *TableSpec) compression() string { return strings.ToUpper(cmp.Or(s.Compression, "none")) }

// splitKeys returns the keys as HBase wants them: sorted and distinct.
func (s *TableSpec) splitKeys() [][]byte {
	return slices.CompactFunc(slices.SortedFunc(slices.Values(s.SplitKeys), bytes.Compare), bytes.Equal)
}
