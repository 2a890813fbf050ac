package hbase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tsuna/gohbase/pb"

	"github.com/topo/topo/bolt/hbase/internal/remote"
	"github.com/topo/topo/topology"
)

// layoutForWrite returns a table's regions, and creates it if it is missing.
// Nothing remembers that a table exists, so one that is dropped is made again.
func (c *Client) layoutForWrite(ctx context.Context, table string) (*remote.Layout, error) {
	layout, err := c.cluster.Layout(ctx, table)
	if !errors.Is(err, ErrNoTable) {
		return layout, err
	}
	if c.create == nil {
		return nil, fmt.Errorf("%w; create it, or let the bolt create tables", err)
	}
	if err := c.admitAndCreate(ctx, table); err != nil {
		return nil, err
	}
	layout, err = c.cluster.Layout(ctx, table)
	if errors.Is(err, ErrNoTable) { // whoever won the race to create it is not that far
		return nil, remote.Passingf("table %s is still being created", table)
	}
	return layout, err
}

func (c *Client) admitAndCreate(ctx context.Context, table string) error {
	if c.create.Admit == nil {
		return c.createTable(ctx, table)
	}
	// A refusal needs no lock, and at a limit refusals come in floods.
	if missing, err := c.admit(ctx, table); err != nil || !missing {
		return err
	}
	return c.cluster.WithLock(ctx, func() error {
		if missing, err := c.admit(ctx, table); err != nil || !missing {
			return err
		}
		return c.createTable(ctx, table)
	})
}

// admit asks the user's Admit about the table, if it is still missing.
func (c *Client) admit(ctx context.Context, table string) (missing bool, err error) {
	existing, err := c.cluster.Tables(ctx)
	if err != nil || slices.Contains(existing, table) {
		return false, err
	}
	return true, topology.Permanent(c.create.Admit(table, existing))
}

func (c *Client) createTable(ctx context.Context, table string) error {
	spec := c.create
	err := c.cluster.CreateTable(ctx, table, spec.families(), spec.splitKeys())
	if err == nil {
		c.log.Debug("created an HBase table", "table", table)
		return nil
	}
	if e, ok := errors.AsType[*remote.Exception](err); ok {
		if said := strings.ToLower(e.Message); strings.Contains(said, "compression") || strings.Contains(said, "codec") {
			return fmt.Errorf("cannot create table %s: HBase refuses compression %s; choose another, "+
				"or install its codec on the servers (%w)", table, spec.compression(), e)
		}
	}
	return fmt.Errorf("cannot create table %s: %w", table, err)
}

func (s *TableSpec) families() []*pb.ColumnFamilySchema {
	attribute := func(name, value string) *pb.BytesBytesPair {
		return &pb.BytesBytesPair{First: []byte(name), Second: []byte(value)}
	}
	attributes := []*pb.BytesBytesPair{attribute("VERSIONS", "1"), attribute("COMPRESSION", s.compression())}
	if s.TTL > 0 {
		seconds := int64((s.TTL + time.Second - 1) / time.Second)
		attributes = append(attributes, attribute("TTL", strconv.FormatInt(seconds, 10)))
	}
	if s.NoBloomFilter {
		attributes = append(attributes, attribute("BLOOMFILTER", "NONE"))
	}
	var families []*pb.ColumnFamilySchema
	for _, name := range s.Families {
		families = append(families, &pb.ColumnFamilySchema{Name: []byte(name), Attributes: attributes})
	}
	return families
}
