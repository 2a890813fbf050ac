// Package kafkaconf holds what the Kafka spout and the Kafka bolt share. [Open] creates a librdkafka client whose log
// goes to slog and whose errors are explained and hold no secret. [ReadFile] translates the properties files of Java's
// Kafka clients. [Reserved], [CheckBrokers] and [CheckTopic] check the user's settings. The package needs cgo.
package kafkaconf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A Monitor accompanies one librdkafka client. It forwards the client's log, and remembers why the client cannot
// connect: a failed call only reports a time-out, and the cause arrives separately as an event. It is safe for
// concurrent use.
type Monitor struct {
	brokers  string
	redactor *strings.Replacer
	logs     chan rdkafka.LogEvent
	logged   chan struct{} // closed when the last line has been passed on

	mu        sync.Mutex
	cause     error
	refusedAt time.Time // zero unless the cause is a refusal
	hungUp    bool      // a broker has closed a connection, which librdkafka only logs
}

// A Trace reads part of librdkafka's debug log, for facts that the client reports in no other way.
type Trace struct {
	// Contexts is a value of the property debug. Its lines reach the topology's log only if the user has set that too.
	Contexts string
	// Read is given each line of the log, on one goroutine. The text may hold secrets.
	Read func(rdkafka.LogEvent)
}

// Open makes a client with newClient, which is rdkafka.NewConsumer or rdkafka.NewProducer. It returns at once, and the
// client connects in the background. trace may be zero. Close the Monitor after the client.
func Open[C any](
	config rdkafka.ConfigMap, log *slog.Logger, trace Trace, newClient func(*rdkafka.ConfigMap) (C, error),
) (C, *Monitor, error) {
	config = maps.Clone(config)
	paceReconnects(config)
	for alias, name := range javaNames { // librdkafka's own name wins, since Java's may come from a file
		if _, set := config[alias]; set {
			delete(config, name)
		}
	}
	properties := map[string]string{}
	for key, value := range config {
		properties[key] = fmt.Sprint(value)
	}
	m := &Monitor{
		brokers:  properties["bootstrap.servers"],
		redactor: newRedactor(properties),
		logs:     make(chan rdkafka.LogEvent, 16),
		logged:   make(chan struct{}),
	}
	config["go.logs.channel.enable"], config["go.logs.channel"] = true, m.logs
	mostVerbose := debugLevel
	if trace.Contexts != "" {
		config["debug"] = strings.TrimSuffix(trace.Contexts+","+properties["debug"], ",")
		if properties["debug"] == "" { // librdkafka now ignores log_level
			mostVerbose = debugLevel - 1
			if level, err := strconv.Atoi(properties["log_level"]); err == nil {
				mostVerbose = min(mostVerbose, level)
			}
		}
	}
	if usesKerberos(properties) {
		if err := prepareKerberos(config, properties); err != nil {
			var none C
			return none, nil, err
		}
	}
	client, err := newClient(&config)
	if err != nil {
		if strings.Contains(err.Error(), "mac verify failure") {
			return client, nil, fmt.Errorf("kafka: the key store does not open; correct ssl.keystore.password: %w", m.Redact(err))
		}
		return client, nil, fmt.Errorf("kafka: librdkafka refuses the properties: %w", m.Redact(err))
	}
	go m.forwardLogs(log, mostVerbose, trace)
	return client, m, nil
}

// paceReconnects makes a client back off from a broker that is down, unless the user has set these properties.
//
// By default librdkafka connects to a broker on demand, and each demand cancels the back-off. An admin call that waits
// for one broker (the controller, or a leader) renews its demand at each failure, so the client reconnects in a tight
// loop until the call times out. A client that stays connected to every broker makes no such demands. It then notices a
// broker's return only after its back-off, so the back-off gets Java's lower limit of one second.
func paceReconnects(config rdkafka.ConfigMap) {
	if config["enable.sparse.connections"] == nil {
		config["enable.sparse.connections"] = false
	}
	if config["reconnect.backoff.ms"] == nil && config["reconnect.backoff.max.ms"] == nil {
		config["reconnect.backoff.max.ms"] = 1000
	}
}

// debugLevel is syslog's, which librdkafka uses.
const debugLevel = 7

func (m *Monitor) forwardLogs(log *slog.Logger, mostVerbose int, trace Trace) {
	defer close(m.logged)
	for line := range m.logs {
		if trace.Read != nil {
			trace.Read(line)
		}
		if line.Tag == "FAIL" && strings.Contains(line.Message, "Disconnected") {
			m.mu.Lock()
			m.hungUp = true
			m.mu.Unlock()
		}
		if line.Level > mostVerbose {
			continue
		}
		level := slog.LevelWarn // even for errors: librdkafka retries, and a lasting failure becomes a problem
		switch line.Level {     // as in syslog
		case 5, 6:
			level = slog.LevelInfo
		case debugLevel:
			level = slog.LevelDebug
		}
		log.Log(context.Background(), level, "librdkafka", "tag", line.Tag, "text", m.redactor.Replace(line.Message))
	}
}

// Close waits for the last line of the log. The client must have been closed.
func (m *Monitor) Close() {
	close(m.logs)
	<-m.logged
}

// Redact returns err's text, without secrets, as an error that wraps nothing.
func (m *Monitor) Redact(err error) error {
	return errors.New(strings.TrimSpace(m.redactor.Replace(err.Error())))
}

// refusalOutranksFor is how long refused credentials or certificates are reported in preference to a later failure to
// connect, which may concern only another of the broker's addresses.
const refusalOutranksFor = time.Minute

// Note records an error event, and reports whether it concerns a connection, which librdkafka reopens by itself.
func (m *Monitor) Note(err rdkafka.Error) bool {
	switch err.Code() {
	case rdkafka.ErrAuthentication, rdkafka.ErrSaslAuthenticationFailed,
		rdkafka.ErrTransport, rdkafka.ErrResolve, rdkafka.ErrSsl, rdkafka.ErrTimedOut:
	case rdkafka.ErrAllBrokersDown: // follows one of the above, and says less
		return true
	default:
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if step, advice := refusal(err); step != "" {
		m.cause = fmt.Errorf("%s with Kafka at %s failed; %s: %w", step, m.brokers, advice, m.Redact(err))
		m.refusedAt = time.Now()
	} else if time.Since(m.refusedAt) >= refusalOutranksFor {
		m.cause, m.refusedAt = m.unreachable(err, saysHungUp(err)), time.Time{}
	}
	return true
}

// saysHungUp reports whether the broker closed a connection that it had accepted. The words depend on whether librdkafka
// was reading or writing then.
func saysHungUp(err error) bool {
	text := err.Error()
	return strings.Contains(text, "Disconnected") || strings.Contains(text, "Broken pipe") || strings.Contains(text, "reset by peer")
}

func (m *Monitor) unreachable(err error, hungUp bool) error {
	if hungUp {
		return fmt.Errorf("cannot reach Kafka at %s: it hangs up; if it is running, check that security.protocol is "+
			"that of its listener: %w", m.brokers, m.Redact(err))
	}
	return fmt.Errorf("cannot reach Kafka at %s: %w", m.brokers, m.Redact(err))
}

// refusals maps the messages of OpenSSL and Kerberos to the step that has failed and to advice for the user.
var refusals = []struct{ text, step, advice string }{
	{"certificate verify failed", "TLS", "the broker's certificate is not trusted: name its authority in the trust " +
		"store or ssl.ca.location, and check that it is in date and made out to the broker's host name"},
	{"certificate required", "TLS", "the broker wants a client certificate: name a key store"},
	{"bad certificate", "TLS", "the broker wants a client certificate that it trusts: check the key store"},
	{"certificate unknown", "TLS", "the broker wants a client certificate that it trusts: check the key store"},
	{"not found in Kerberos database", "authentication", "the KDC does not know the broker's principal: check " +
		"sasl.kerberos.service.name, and that the broker's host name is the one in its principal"},
	{"No Kerberos credentials", "authentication",
		"there is no Kerberos ticket: check the keytab, the principal and krb5.conf with kinit"},
}

// refusal returns empty strings unless err says that the client or the broker does not accept the other.
func refusal(err rdkafka.Error) (step, advice string) {
	for _, r := range refusals {
		if strings.Contains(err.Error(), r.text) {
			return r.step, r.advice
		}
	}
	if err.Code() == rdkafka.ErrAuthentication || err.Code() == rdkafka.ErrSaslAuthenticationFailed {
		return "authentication", "check the sasl properties"
	}
	return "", ""
}

// Refused reports whether the cause is credentials or a certificate, which waiting does not fix.
func (m *Monitor) Refused() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.refusedAt.IsZero()
}

// Cause returns the latest failure to connect that was noted since [Monitor.Clear], or nil.
func (m *Monitor) Cause() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cause
}

// Clear forgets the cause. Call it when the brokers have answered.
func (m *Monitor) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cause, m.refusedAt, m.hungUp = nil, time.Time{}, false
}

// Explain returns the most informative error for a failed call. Pass the queued events to [Monitor.Note] first.
func (m *Monitor) Explain(err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.cause != nil:
		return m.cause
	case m.hungUp:
		return m.unreachable(err, true)
	}
	return fmt.Errorf("a call to Kafka at %s failed: %w", m.brokers, m.Redact(err))
}

// CodeOf returns librdkafka's code for err, or ErrNoError if it has none.
func CodeOf(err error) rdkafka.ErrorCode {
	kafkaErr, _ := errors.AsType[rdkafka.Error](err)
	return kafkaErr.Code()
}

var secretProperty = regexp.MustCompile(`(?i)password|passphrase|secret|key\.pem|(jaas|oauthbearer)\.config`)

// newRedactor returns a replacer that removes the values of secret properties from librdkafka's messages.
func newRedactor(properties map[string]string) *strings.Replacer {
	var secrets []string
	for key, value := range properties {
		if value != "" && secretProperty.MatchString(key) {
			secrets = append(secrets, value)
		}
	}
	// Longest first, since one secret may begin with another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}
