package hbase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tsuna/gohbase/pb"

	"github.com/topo/topo/bolt/hbase/internal/remote"
	"github.com/topo/topo/topology"
)

// layoutForWrite returns a table's regions, and creates it if it is missing.
// Nothing remembers that a table exists, so one that is dropped is made again.
func (c *Client) layoutForWrite(ctx context.Context, table string) (*remote.Layout, error) {
	if err := c.refuseAgain(table); err != nil {
		return nil, err
	}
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
	if errors.Is(err, ErrNoTable) { // another client is creating it, and has not finished
		return nil, remote.Transientf("table %s is still being created", table)
	}
	return layout, err
}

func (c *Client) admitAndCreate(ctx context.Context, table string) error {
	if c.create.Admit == nil {
		return c.createTable(ctx, table)
	}
	// Ask without the lock first: a refusal needs none, and at a limit refusals come in floods.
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
	if err = c.create.Admit(table, slices.Clone(existing)); err != nil {
		c.refusal.Store(&refusal{existing, time.Now()})
	}
	return true, topology.Permanent(err)
}

// A refusal records the sorted names of the tables that existed when Admit refused a new one.
type refusal struct {
	existing []string
	at       time.Time
}

const refusalTTL = 2 * time.Second

// refuseAgain asks Admit about a table that was missing at a recent refusal, without a call to HBase.
func (c *Client) refuseAgain(table string) error {
	last := c.refusal.Load()
	if last == nil || time.Since(last.at) > refusalTTL {
		return nil
	}
	if _, exists := slices.BinarySearch(last.existing, table); exists || c.cluster.Knows(table) {
		return nil
	}
	return topology.Permanent(c.create.Admit(table, slices.Clone(last.existing)))
}

func (c *Client) createTable(ctx context.Context, table string) error {
	spec := c.create
	err := c.cluster.CreateTable(ctx, table, spec.schema(table), spec.splitKeys())
	if err == nil {
		c.log.Debug("created an HBase table", "table", table)
		return nil
	}
	if e, ok := errors.AsType[*remote.Exception](err); ok {
		if message := strings.ToLower(e.Message); strings.Contains(message, "compression") || strings.Contains(message, "codec") {
			return fmt.Errorf("cannot create table %s: HBase refuses compression %s; choose another, "+
				"or install its codec on the servers (%w)", table, spec.compression(), e)
		}
	}
	return fmt.Errorf("cannot create table %s: %w", table, err)
}

func (s *TableSpec) schema(table string) *pb.TableSchema {
	settings := map[string]string{"VERSIONS": "1", "COMPRESSION": s.compression(), ttlSetting: ttlSeconds(s.TTL)}
	if s.NoBloomFilter {
		settings["BLOOMFILTER"] = "NONE"
	}
	schema := new(pb.TableSchema)
	if s.Attributes != nil {
		schema.Attributes = pairs(s.Attributes(table))
	}
	for _, name := range s.Families {
		family := &pb.ColumnFamilySchema{Name: []byte(name), Attributes: pairs(settings)}
		schema.ColumnFamilies = append(schema.ColumnFamilies, family)
	}
	return schema
}
