package elastic

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// maxSpare is the largest buffer that is kept for another request.
const maxSpare = 2 * batchBytes

// A bulk holds the reusable buffers of a bulk request and its reply.
type bulk struct {
	lines      []byte
	compressed bytes.Buffer
	compressor *gzip.Writer
	reply      bytes.Buffer
}

// item is the server's result for one document.
type item struct {
	Index struct {
		Status int    `json:"status"`
		Error  *cause `json:"error"`
	} `json:"index"`
}

// send makes one bulk request with the documents at the given positions. Unless the whole request fails, it calls
// refused for each position whose document was not stored.
func (c *Client) send(ctx context.Context, docs []Document, at []int, refused func(i int, why *Error)) error {
	b := c.spare.Get().(*bulk)
	r := &request{method: http.MethodPost, path: c.bulkPath, contentType: "application/x-ndjson", gzipped: c.gzip}
	defer func() {
		if r.readers.Load() == 0 && max(cap(b.lines), b.reply.Cap()) <= maxSpare {
			c.spare.Put(b)
		}
	}()
	r.body = b.encode(docs, at, c.versions.next())
	if c.gzip {
		r.body = b.compress()
	}
	if err := c.exchange(ctx, r, &b.reply); err != nil {
		return err
	}
	if allStored(b.reply.Bytes(), len(at)) {
		return nil
	}
	items, err := b.decode(len(at))
	if err != nil {
		return fmt.Errorf("the reply to a bulk request is unreadable, so nothing counts as stored: %w", err)
	}
	for n, i := range at { // by position, since ids may repeat
		if result := items[n].Index; result.Status/100 != 2 || result.Error != nil {
			refused(i, result.Error.toError(result.Status))
		}
	}
	return nil
}

// probe checks whether bulk requests get through. Its document has an illegal index name, so no server stores it.
func (c *Client) probe(ctx context.Context) error {
	docs := []Document{{Index: "_topo-probe", ID: "probe", Source: []byte("{}")}}
	if err := c.send(ctx, docs, []int{0}, func(int, *Error) {}); err != nil {
		return fmt.Errorf("no bulk request gets through: %w", err)
	}
	return nil
}

func (b *bulk) encode(docs []Document, at []int, version int64) []byte {
	size, digits := 0, strconv.AppendInt(nil, version, 10)
	for _, i := range at {
		size += docs[i].size()
	}
	b.lines = slices.Grow(b.lines[:0], size)
	for _, i := range at {
		b.lines = docs[i].appendTo(b.lines, digits)
	}
	return b.lines
}

// compress gzips the encoded lines. It cannot fail, since the level is valid and it writes to memory.
func (b *bulk) compress() []byte {
	if b.compressor == nil {
		b.compressor, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
	}
	b.compressed.Reset()
	b.compressor.Reset(&b.compressed)
	_, _ = b.compressor.Write(b.lines)
	_ = b.compressor.Close()
	return b.compressed.Bytes()
}

// allStored reports whether the reply is, byte for byte, what a server returns after storing all n documents. Nearly
// every reply is, and then needs no decoding.
func allStored(reply []byte, n int) bool {
	const created, replaced = `{"index":{"status":201}}`, `{"index":{"status":200}}`
	const start, end = `{"items":[`, "]}"
	if n == 0 || len(reply) != len(start)+n*len(created+",")-1+len(end) ||
		!bytes.HasPrefix(reply, []byte(start)) || !bytes.HasSuffix(reply, []byte(end)) {
		return false
	}
	for result := range slices.Chunk(reply[len(start):len(reply)-len(end)], len(created+",")) {
		if text := bytes.TrimSuffix(result, []byte(",")); string(text) != created && string(text) != replaced {
			return false
		}
	}
	return true
}

// decode returns the results in the reply, which must have one for each of n documents.
func (b *bulk) decode(n int) ([]item, error) {
	var reply struct{ Items []item }
	if err := json.Unmarshal(b.reply.Bytes(), &reply); err != nil {
		return nil, err
	}
	if len(reply.Items) != n {
		return nil, fmt.Errorf("it has %d results for %d documents", len(reply.Items), n)
	}
	if i := slices.IndexFunc(reply.Items, func(it item) bool { return it.Index.Status == 0 }); i >= 0 {
		return nil, fmt.Errorf("result %d has no status", i+1)
	}
	return reply.Items, nil
}
