package kafkaconf

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// security translates the TLS and SASL settings that the protocol uses. If the file names no protocol, both kinds are
// translated, because the protocol may be set outside the file.
func (t *translation) security() {
	protocol := strings.ToUpper(t.take("security.protocol"))
	switch protocol {
	case "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
		t.out["security.protocol"] = protocol
	case "":
		if len(t.keysUnder("ssl.", "sasl.")) > 0 {
			t.warnf("security.protocol is not set: without it, the ssl and sasl settings have no effect")
		}
	default:
		t.failf("security.protocol is none of PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL")
		return
	}
	if protocol == "" || strings.HasSuffix(protocol, "SSL") {
		t.tls()
	} else {
		t.ignore("security.protocol is "+protocol+", which has no TLS", t.keysUnder("ssl.")...)
	}
	if protocol == "" || strings.HasPrefix(protocol, "SASL") {
		t.sasl()
	} else {
		t.ignore("security.protocol is "+protocol+", which has no SASL", t.keysUnder("sasl.", "kerberos.")...)
	}
}

func (t *translation) keysUnder(prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(t.keys), func(key string) bool {
		return !plausibleKey.MatchString(key) ||
			!slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
}

func (t *translation) sasl() {
	mechanism := strings.ToUpper(t.take("sasl.mechanism"))
	if mechanism != "" {
		t.out["sasl.mechanism"] = mechanism
	}
	t.ignore("Java's classes cannot be loaded, so the credentials must be given as properties",
		"sasl.client.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class")
	t.ignore("librdkafka asks for a ticket to SERVICE/BROKER'S-HOST; for one principal on all brokers, make that "+
		"name each broker's canonical name in /etc/hosts (docs/connectors/kafka-security.md)", "kerberos.domain.name")
	if !strings.Contains(t.in[kinitCommand], " ") { // to Java it is a program, and to librdkafka a whole command
		t.ignore("kinit is found through PATH", kinitCommand)
	}

	config := t.take("sasl.jaas.config")
	if config == "" {
		if strings.HasPrefix(t.out["security.protocol"], "SASL") && t.in["sasl.username"]+t.in[keytab] == "" {
			t.warnf("sasl.jaas.config is not set, and the JVM's JAAS file is not read: copy its KafkaClient entry " +
				"there, unless the credentials come from other properties or Kerberos's ticket cache")
		}
		return
	}
	module, options, err := parseJAAS(config)
	if err != nil {
		t.failf("sasl.jaas.config: %w", err)
		return
	}
	switch module {
	case "PlainLoginModule", "ScramLoginModule":
		t.passwordLogin(options)
	case "Krb5LoginModule":
		t.kerberosLogin(options)
	case "OAuthBearerLoginModule":
		for option, key := range map[string]string{"clientid": "client.id", "clientsecret": "client.secret", "scope": "scope"} {
			if options[option] != "" {
				t.out["sasl.oauthbearer."+key] = options[option]
			}
		}
		if t.in["sasl.oauthbearer.token.endpoint.url"] != "" {
			t.out["sasl.oauthbearer.method"] = "oidc"
		}
	default:
		t.failf("sasl.jaas.config: the login module is none of PlainLoginModule, ScramLoginModule, Krb5LoginModule " +
			"and OAuthBearerLoginModule, and Java's classes cannot be loaded")
	}
}

func (t *translation) passwordLogin(options map[string]string) {
	switch {
	case options["username"] == "" || options["password"] == "":
		t.failf(`sasl.jaas.config lacks username or password: if it has several lines, end all but the last with \`)
	case strings.EqualFold(options["tokenauth"], "true"):
		t.failf("sasl.jaas.config has tokenauth, and librdkafka has no delegation tokens: use a SCRAM user")
	}
	t.out["sasl.username"], t.out["sasl.password"] = options["username"], options["password"]
}

func (t *translation) kerberosLogin(options map[string]string) {
	if service := cmp.Or(t.take("sasl.kerberos.service.name"), options["servicename"]); service != "" {
		t.out["sasl.kerberos.service.name"] = service
	}
	if options["principal"] != "" {
		t.out[principal] = options["principal"]
	}
	path := options["keytab"]
	if url, ibm := strings.CutPrefix(options["usekeytab"], "file://"); ibm { // IBM's module has the path here
		path = url
	} else if !strings.EqualFold(options["usekeytab"], "true") {
		if !strings.EqualFold(options["useticketcache"], "true") {
			t.failf("sasl.jaas.config has neither useKeyTab=true nor useTicketCache=true: "+
				"set one, and if it has several lines, end all but the last with %s", `\`)
		}
		if options["ticketcache"] != "" {
			t.warnf("sasl.jaas.config: ticketCache is ignored: name the cache in the variable KRB5CCNAME")
		}
		return
	}
	if path == "" || options["principal"] == "" {
		t.failf(`sasl.jaas.config lacks keyTab or principal: if it has several lines, end all but the last with \`)
	}
	t.out[keytab] = path
}

const (
	jaasGap   = `(?:\s|/\*[^*]*\*/)` // a blank or a comment
	jaasValue = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+`
)

var (
	jaasHead    = regexp.MustCompile(`^([\w.$]+)` + jaasGap + `+(?i:required|requisite|sufficient|optional)`)
	jaasOption  = regexp.MustCompile(`^` + jaasGap + `*([\w.$-]+)\s*=\s*(` + jaasValue + `)`)
	jaasEnd     = regexp.MustCompile(`^` + jaasGap + `*;?\s*$`)
	jaasEscape  = regexp.MustCompile(`\\.`)
	jaasEscapes = strings.NewReplacer(`\a`, "\a", `\b`, "\b", `\f`, "\f", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\v`, "\v")
)

// parseJAAS reads one login module's entry, and returns the module's simple name and its options, in lower case.
// The error quotes nothing, since any part of a broken entry may be the password.
func parseJAAS(entry string) (module string, options map[string]string, err error) {
	malformed := errors.New(`it is not one entry of the form MODULE required name="value" ...; ` +
		`in a value, write " as \\" and \ as \\\\`)
	head := jaasHead.FindStringSubmatch(entry)
	if head == nil {
		return "", nil, malformed
	}
	options = map[string]string{}
	for rest := entry[len(head[0]):]; !jaasEnd.MatchString(rest); {
		option := jaasOption.FindStringSubmatch(rest)
		if option == nil {
			return "", nil, malformed
		}
		options[strings.ToLower(option[1])], rest = unquoteJAAS(option[2]), rest[len(option[0]):]
	}
	return simpleName(head[1]), options, nil
}

func unquoteJAAS(value string) string {
	if value[0] != '"' && value[0] != '\'' {
		return value
	}
	return jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string {
		return strings.TrimPrefix(jaasEscapes.Replace(escape), `\`)
	})
}
