// Package stage parses and cleans a source's records.
//
// [Stages] holds a source's settings. Each task makes its own [Parser] and [Cleaner] from them, since both reuse their
// buffers. A Parser splits a record's text into members by the source's format, and gives the record its system, key,
// time, message and fields. A Cleaner then applies `extract` and the `clean` rules in their order: drop, set and mask.
// A [Remasker] applies the present masks to a record that was cleaned earlier.
package stage
