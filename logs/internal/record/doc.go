// Package record is the log record as the pipeline's internal packages see it, with its JSON form and the names of the
// fields that the pipeline adds.
//
// [Record] has the same layout as logs.Record. Package logs casts a pointer at its boundary, so no record is converted.
package record
