package logs

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/flume"
	"github.com/topo/topo/topology"
)

// sendEvent calls append on a connection of its own, as an agent would, and waits for the answer.
func sendEvent(t *testing.T, addr string, event flume.Event) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	const handshakeAndMetadata = 16 + 1 + 16 + 1 + 1
	call := flume.AppendEvent(append(make([]byte, handshakeAndMetadata), "\x0cappend"...), event)
	frame := binary.BigEndian.AppendUint32([]byte{0, 0, 0, 1, 0, 0, 0, 1}, uint32(len(call)))
	if _, err := conn.Write(append(frame, call...)); err != nil {
		t.Fatal(err)
	}
	answer := make([]byte, 12+7)
	if _, err := io.ReadFull(conn, answer); err != nil || answer[17] != 0 || answer[18] != 0 {
		t.Fatalf("the answer is %q, %v", answer, err)
	}
}

func TestAnEventsPlaceInItsFileIsItsID(t *testing.T) {
	for settings, want := range map[string]string{
		"":                    "map[anonymous:2 dated:1 rotated:2 stamped:1 undated:2]",
		", headers: {id: []}": "map[anonymous:2 dated:2 rotated:2 stamped:2 undated:2]",
	} {
		addr := testserver.FreeAddr(t)
		p := serve(t, fmt.Sprintf(`
sources: [{name: in, flume: {listen: %q%s}, format: json}]
sinks: [{name: out, sqlite: {path: %q, flush: 1ms}}]`, addr, settings, filepath.Join(t.TempDir(), "logs.db")))
		send := func(message, more, stamp string) {
			headers := map[string]string{"host": "web1", "file": "/var/log/app.log", "byteoffset": "0"}
			if stamp != "" {
				headers["timestamp"] = stamp
			}
			if message == "anonymous" {
				delete(headers, "host")
			}
			sendEvent(t, addr, flume.Event{Headers: headers, Body: fmt.Appendf(nil, `{"message":%q%s}`, message, more)})
		}
		for _, stamp := range []string{"1600000000000", "1600000005000"} {
			send("dated", `,"time":"2020-01-05T00:00:00Z"`, stamp) // the agent crashed, and read it again
			send("rotated", "", stamp)
			send("stamped", "", "1600000000000")
			send("undated", "", "") // the first was confirmed, so this may be a line of the next file
			send("anonymous", "", "")
		}
		rows, ids := map[string]int{}, map[string]bool{}
		for _, r := range p.stored() {
			if ids[r.ID] {
				t.Errorf("two rows have the id of %q, and would be one document", r.Message)
			}
			rows[r.Message]++
			ids[r.ID] = true
		}
		if fmt.Sprint(rows) != want {
			t.Errorf("with %q: %v", settings, rows)
		}
	}
}

func TestARepeatedRecordIsOneDeadLetter(t *testing.T) {
	web, agents := testserver.FreeAddr(t), testserver.FreeAddr(t)
	p := serve(t, fmt.Sprintf(`
sources: [{name: web, http: {listen: %q}, format: json}, {name: agents, flume: {listen: %q}, format: json}]
sinks: [{name: out, sqlite: {path: %q}}]`, web, agents, filepath.Join(t.TempDir(), "logs.db")))
	send := func(body, stamp string) {
		headers := map[string]string{"host": "web1", "file": "/var/log/app.log", "byteoffset": "0", "timestamp": stamp}
		sendEvent(t, agents, flume.Event{Headers: headers, Body: []byte(body)})
	}
	for _, stamp := range []string{"1600000000000", "1600000005000"} {
		postLines(t, http.DefaultClient, "http://"+web, "keyed\ntwins\ntwins", "Idempotency-Key", "k")
		postLines(t, http.DefaultClient, "http://"+web, "keyless")
		send("resent", "1600000000000")
		send("rotated", stamp)
		send("unstamped", "")
	}
	p.drain()
	letters := map[string]int{}
	for letter, err := range topology.ReadDeadLetters(filepath.Join(p.dataDir, "test")) {
		var r Record
		if err = cmp.Or(err, letter.Decode(&r)); err != nil {
			t.Fatal(err)
		}
		letters[r.Message]++
	}
	if got, want := fmt.Sprint(letters), "map[keyed:1 keyless:2 resent:1 rotated:2 twins:2 unstamped:2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
