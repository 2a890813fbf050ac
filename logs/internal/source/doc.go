// Package source reads the settings of a pipeline's sources, and turns what their spouts emit into records.
//
// A [Source] has one [Input]: [Files], [Kafka], [HTTP] or [Flume]. The input's Connect method configures the connector's
// spout, and returns the function that gives each value an id, an origin and a reference time. Package logs adds that
// spout to a topology, and package stage parses and cleans the records.
package source
