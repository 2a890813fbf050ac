package kafka

import (
	"reflect"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Poll wraps the consumer's, to remember a fatal error. After one, the client must be freed by destroy.
func (c *client) Poll(timeoutMs int) rdkafka.Event {
	event := c.Consumer.Poll(timeoutMs)
	if err, ok := event.(rdkafka.Error); ok && err.IsFatal() {
		c.fatal = true
	}
	return event
}

// destroy frees a client that has had a fatal error, and reports whether it could.
//
// librdkafka refuses to close such a consumer. Consumer.Close of confluent-kafka-go 2.14 misses the refusal and waits
// for ever, leaking the client's threads and connections. AdminClient.Close destroys a handle without closing it first,
// but only a handle that it owns. So destroy marks the admin client, which shares the consumer's handle, as the owner.
func (c *client) destroy() bool {
	if c.admin == nil {
		return false
	}
	stopLogs := private[chan bool](c.Consumer, "readerTermChan")
	stopsLogs, derived := private[chan bool](c.admin, "adminTermChan"), private[bool](c.admin, "isDerived")
	if stopLogs == nil || stopsLogs == nil || derived == nil {
		return false
	}
	*stopsLogs, *derived = *stopLogs, false
	c.admin.Close()
	return true
}

// private returns the address of a field of the struct that owner points to, or nil if it has none of that name and type.
func private[T any](owner any, name string) *T {
	field := reflect.ValueOf(owner).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}
