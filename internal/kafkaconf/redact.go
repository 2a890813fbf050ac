package kafkaconf

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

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
