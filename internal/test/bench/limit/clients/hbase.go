package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/topo/topo/bolt/hbase"
)

// batchRows gives each of a table's two regions a call of nearly 5,000 rows, above which a server logs warnings.
const batchRows = 9500

// saveRows copies what the pipeline has stored to a file, which has a list of batches for each table.
func saveRows() error {
	client, err := hbase.Open(hbase.Config{ZooKeeper: *store}, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	tables, err := client.Tables(context.Background())
	if err != nil {
		return err
	}
	file, err := os.Create(*rows)
	if err != nil {
		return err
	}
	defer file.Close()
	out := gob.NewEncoder(file)
	for _, table := range tables {
		var all []hbase.Row
		for row, err := range client.Scan(context.Background(), hbase.ScanSpec{Table: table}) {
			if err != nil {
				return err
			}
			all = append(all, row)
		}
		if err := out.Encode(batchesOf(all)); err != nil {
			return err
		}
	}
	return file.Close()
}

// batchesOf puts scanned rows back in the order in which they were written, since a whole table in the order of its
// keys would be an easier job than any stream has. Only each batch is sorted, as a sink could do too.
func batchesOf(scanned []hbase.Row) (batches [][]hbase.Row) {
	slices.SortFunc(scanned, func(a, b hbase.Row) int { return a.Time.Compare(b.Time) })
	for batch := range slices.Chunk(scanned, batchRows) {
		slices.SortFunc(batch, func(a, b hbase.Row) int { return bytes.Compare(a.Key, b.Key) })
		for i := range batch {
			batch[i].Time = time.Time{}
		}
		batches = append(batches, batch)
	}
	return batches
}

func loadRows() (tables [][][]hbase.Row, err error) {
	file, err := os.Open(*rows)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for in := gob.NewDecoder(bufio.NewReader(file)); ; {
		var batches [][]hbase.Row
		switch err := in.Decode(&batches); {
		case errors.Is(err, io.EOF):
			return tables, nil
		case err != nil:
			return nil, err
		}
		tables = append(tables, batches)
	}
}

// writeRows has the pipeline create the tables, with a few of the saved rows, and then sends them all.
func writeRows() error {
	if err := runPipeline(); err != nil {
		return err
	}
	tables, err := loadRows()
	if err != nil {
		return err
	}
	client, err := hbase.Open(hbase.Config{ZooKeeper: *store, Timeout: time.Minute}, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	return replay(tables, func(ctx context.Context, batch []hbase.Row) (int, error) {
		return len(batch), client.Write(ctx, batch)
	})
}
