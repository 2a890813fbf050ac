package hbase

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tsuna/gohbase/pb"

	"github.com/topo/topo/bolt/hbase/internal/remote"
)

const ttlSetting = "TTL"

// A Description is some of the settings of a table that exists.
type Description struct {
	// Table is "name", or "namespace:name".
	Table string
	// Attributes is what HBase's shell calls the table's METADATA.
	Attributes map[string]string
	// Families has the column families, by name.
	Families map[string]Family
}

// A Family is the settings of a column family that can be altered.
type Family struct {
	// TTL is how long cells live. Zero means for ever.
	TTL time.Duration
}

// Describe returns the named tables that exist, or all tables if none is named.
func (c *Client) Describe(ctx context.Context, tables ...string) (found []Description, err error) {
	var schemas []*pb.TableSchema
	err = c.cluster.Retry(ctx, func() error {
		schemas, err = c.cluster.Schemas(ctx, tables...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the settings of HBase's tables: %w", err)
	}
	for _, schema := range schemas {
		found = append(found, describe(schema))
	}
	return found, nil
}

// Alter calls change to modify a table's attributes and its families' TTL, and returns once every region has the new
// settings. It holds the lock under which tables are created, so two clients never undo each other's changes.
func (c *Client) Alter(ctx context.Context, table string, change func(*Description)) error {
	err := c.cluster.WithLock(ctx, func() error {
		schemas, err := c.cluster.Schemas(ctx, table)
		if err != nil {
			return err
		}
		if len(schemas) == 0 {
			return ErrNoTable
		}
		schema := schemas[0]
		before, after := describe(schema), describe(schema)
		change(&after)
		if maps.Equal(before.Attributes, after.Attributes) && maps.Equal(before.Families, after.Families) {
			return nil
		}
		schema.Attributes = pairs(after.Attributes)
		for _, family := range schema.GetColumnFamilies() {
			settings := unpair(family.GetAttributes())
			settings[ttlSetting] = ttlSeconds(after.Families[string(family.GetName())].TTL)
			family.Attributes = pairs(settings)
		}
		return c.cluster.ModifyTable(ctx, schema)
	})
	if err != nil {
		return fmt.Errorf("altering table %s: %w", table, err)
	}
	return nil
}

// IsDenied reports whether HBase refused a call because the user lacks a permission.
func IsDenied(err error) bool { return remote.Threw(err, "AccessDeniedException") }

func describe(schema *pb.TableSchema) Description {
	name := schema.GetTableName()
	d := Description{
		Table:      canonical(string(name.GetNamespace()) + ":" + string(name.GetQualifier())),
		Attributes: unpair(schema.GetAttributes()),
		Families:   map[string]Family{},
	}
	for _, family := range schema.GetColumnFamilies() {
		settings := unpair(family.GetAttributes())
		var f Family
		if seconds, err := strconv.Atoi(settings[ttlSetting]); err == nil && seconds > 0 && seconds < math.MaxInt32 {
			f.TTL = time.Duration(seconds) * time.Second
		}
		d.Families[string(family.GetName())] = f
	}
	return d
}

func ttlSeconds(ttl time.Duration) string {
	if ttl <= 0 || ttl > maxTTL {
		return strconv.Itoa(math.MaxInt32) // for ever
	}
	return strconv.FormatInt(int64((ttl+time.Second-1)/time.Second), 10)
}

func pairs(settings map[string]string) (list []*pb.BytesBytesPair) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		list = append(list, &pb.BytesBytesPair{First: []byte(name), Second: []byte(settings[name])})
	}
	return list
}

func unpair(list []*pb.BytesBytesPair) map[string]string {
	settings := map[string]string{}
	for _, pair := range list {
		settings[string(pair.GetFirst())] = string(pair.GetSecond())
	}
	return settings
}
