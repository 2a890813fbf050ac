// Package kafkaio holds what the pipeline's Kafka source, Kafka sink and dead-letter topic share: the settings that
// reach a cluster, the test of whether two subscriptions overlap, and the headers that carry a record's identity.
//
// A hop is one pipeline in a chain of pipelines that are joined by Kafka topics. The headers let a record keep its id,
// system, key, time and origin from one hop to the next.
package kafkaio
