package supervisor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/encoding/stored"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestSecretsAreHiddenBetweenQuotes(t *testing.T) {
	const secret = `hun"ter\2&`
	var s secrets
	s.add(secret)
	var text bytes.Buffer
	slog.New(slog.NewTextHandler(&text, nil)).Info(secret)
	slog.New(slog.NewJSONHandler(&text, nil)).Info(secret)
	value, _ := stored.Marshal(new(secret))
	tapped, _ := stored.JSON(value)
	marshalled, _ := json.Marshal(secret)
	if got := s.hide(text.String() + string(tapped) + string(marshalled)); strings.Count(got, `"[secret]"`) != 4 {
		t.Errorf("got %s", got)
	}
}

func TestSecretsAreHiddenInURLs(t *testing.T) {
	const secret = "p@ss w/rd+é:%41?~*"
	var s secrets
	s.add(secret)
	for _, form := range []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), (&url.URL{Path: secret}).EscapedPath(), url.User(secret).String(),
		strings.ToLower(url.QueryEscape(secret)), "p%40ss+w%2Frd%2B%C3%A9%3A%2541%3F%7E*",
		url.QueryEscape(base64.StdEncoding.EncodeToString([]byte(secret))),
	} {
		if got := s.hide("100% of a%20b+c: <" + form + "> 5%"); got != "100% of a%20b+c: <[secret]> 5%" {
			t.Errorf("%s gives %s", form, got)
		}
	}
}

func TestSecretsAreHiddenInBase64(t *testing.T) {
	const secret = "hunter2>>>???"
	var s secrets
	s.add(secret)
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			got := s.hide(encoding.EncodeToString([]byte(user + secret)))
			if shown, ok := strings.CutSuffix(got, "[secret]"); !ok || len(shown) != encoding.WithPadding(base64.NoPadding).EncodedLen(len(user)) {
				t.Errorf("after %q it gives %s", user, got)
			}
			if got := s.hide(encoding.EncodeToString([]byte(user + secret + "!"))); len(got) > len("YWJjOm[secret]8h==") {
				t.Errorf("between %q and other text it gives %s", user, got)
			}
		}
	}
}

func TestPartsOfSecretsAreHidden(t *testing.T) {
	var s secrets
	for _, value := range []string{"postgres://app:tr0ub%40dor@db/shop", "first-line\nsecond-line", "abcdef", "defghi", "true"} {
		s.add(value)
	}
	if got, want := s.hide("tr0ub@dor second-line abcdefghi abcdefabcdef true"), "[secret] [secret] [secret] [secret][secret] true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCutOffSecretsAreHidden(t *testing.T) {
	const secret, pad = "hunter2-Zq<é>x/0123456789", "a long error, which goes on and on and on: "
	var s secrets
	s.add(secret)
	check := func(text, want string) {
		t.Helper()
		if got := s.hide(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	for _, form := range []string{secret, url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret))} {
		for n := minPieceBytes; n < len(form); n++ {
			check(printable.Clip(pad+form+" and more", len(pad)+n), pad+"[secret]…")
			check(strings.ToValidUTF8(pad+form[:n], "\uFFFD")+"…; then", pad+"[secret]…; then")
		}
	}
	for n := minPieceBytes; n < len(secret); n++ {
		check("cut …"+strings.ToValidUTF8(secret[len(secret)-n:], "\uFFFD")+" refused", "cut …[secret] refused")
	}
	check("…"+secret[4:16]+"…", "…[secret]…")
	quoted := fmt.Sprintf("%.50q is no name", pad+secret)
	check(quoted, `"`+pad+`[secret]" is no name`)
	check(strconv.Quote(quoted), `"\"`+pad+`[secret]\" is no name"`)

	for _, uncut := range []string{"hunter2 is a name", pad + "hunter2", pad + `"hunter2"`, "0123456789", "wait… then…"} {
		check(uncut, uncut)
	}
}

func TestSecretsAreHiddenInNames(t *testing.T) {
	var s secrets
	for _, value := range []string{"first-key", "second-key", "records"} {
		s.add(value)
	}
	named := func(first, second string) *topov1.WorkerReport {
		return &topov1.WorkerReport{Tasks: []*topov1.TaskReport{{
			Counters:       map[string]uint64{"calls_" + first: 1, "calls_" + second: 2, "lost_records": 3},
			Gauges:         map[string]float64{first: 4},
			Histograms:     map[string]*topov1.Histogram{first: {}},
			Recent:         &topov1.TaskReport{Gauges: map[string]float64{first: 5}},
			FurthestBehind: first,
			EventTime:      &topov1.EventTime{Holder: &topov1.EventTimeHolder{Partition: first}},
		}}}
	}
	got := named("first-key", "second-key")
	s.hideIn(got)
	if want := named("[secret]", "[secret]_2"); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
