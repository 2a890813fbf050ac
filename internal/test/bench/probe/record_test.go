package probe

import "testing"

func TestParsedRecordsGiveTheExpectedDigest(t *testing.T) {
	const from, to = 35_998_765, 36_001_000
	var event Event
	var sum int64
	for n := int64(from); n < to; n++ {
		if err := event.Parse(Record(n)); err != nil {
			t.Fatal(err)
		}
		sum += event.Digest()
	}
	if want := RecordsDigest(from, to); sum != want {
		t.Errorf("the digest is %d, want %d", sum, want)
	}
}

func TestTheRelayRenamesFieldsAndRefusesBadJSON(t *testing.T) {
	var relay Relay
	key, value, err := relay.Convert([]byte(`{"loginfo":"a \"b\" \u00e9","type":"s","x":[1],"key":"u","logTime":7,"level":"L"}`))
	const want = `{"level":"L","message":"a \"b\" é","system":"s","time":7,"user":"u"}`
	if err != nil || string(key) != "u" || string(value) != want {
		t.Errorf("got %s, %s, %v; want u, %s", key, value, err, want)
	}
	for _, bad := range []string{``, `{"key":"u"`, `{"logTime":"7"}`, `{} {}`} {
		if _, _, err := relay.Convert([]byte(bad)); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}
