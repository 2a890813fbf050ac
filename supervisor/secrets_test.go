package supervisor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/topo/topo/internal/stored"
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
