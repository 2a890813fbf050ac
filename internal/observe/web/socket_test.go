package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
)

func TestCallsOverASocket(t *testing.T) {
	url, _, _ := serve(t, Config{})
	dial := func(call, origin string) (*websocket.Conn, int) {
		conn, resp, _ := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(url, "http")+"/api/v1/"+call, http.Header{"Origin": {origin}})
		defer resp.Body.Close()
		return conn, resp.StatusCode
	}
	for _, c := range []struct {
		call, request string
		want          []string
	}{
		{"Nimbus/Status", `{"name": "shop"}`, []string{`{"result":{"name":"shop"`}},
		{"Inspect/Tap", `{"rate": 2}`, []string{`"problem":"0"`, `"problem":"1"`, `{"error":{"code":"Aborted"`}},
		{"Inspect/Tap", `{"rate": 1e99}`, []string{`"the request is not a TapRequest in JSON: (line 1:10): invalid value`}},
	} {
		conn, _ := dial(c.call, url)
		defer conn.Close()
		must(0, conn.WriteMessage(websocket.TextMessage, []byte(c.request)))
		for _, want := range c.want {
			if _, got, err := conn.ReadMessage(); !strings.Contains(string(got), want) {
				t.Errorf("%s %s: got %s, %v; want %s", c.call, c.request, got, err, want)
			}
		}
		if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			t.Errorf("%s %s ends with %v", c.call, c.request, err)
		}
	}
	for _, origin := range []string{"http://other.test", "http://127.0.0.1:1", "null"} {
		if _, code := dial("Nimbus/Status", origin); code != http.StatusForbidden {
			t.Errorf("a page of %s gets %d", origin, code)
		}
	}
}
