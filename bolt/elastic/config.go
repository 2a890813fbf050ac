package elastic

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

const defaultTimeout = 30 * time.Second

// Config says where the cluster is and how to write to it. Only URLs is needed. No error or log line holds a password
// or a key, wherever it was given.
type Config struct {
	// URLs are nodes of one cluster, such as "https://es1:9200". Requests go to each in turn, and to the next if one
	// fails. A URL may hold a user and a password, and a path that is the same for all.
	URLs []string
	// Username and Password are for basic authentication.
	Username, Password string
	// APIKey is an Elasticsearch API key, either encoded or as "id:key".
	APIKey string
	// CAFile is a PEM file of the authorities to trust, in place of the system's.
	CAFile string
	// Gzip compresses bulk requests, and asks for compressed replies.
	Gzip bool
	// FlushAfter is the longest that a document waits in the bolt for its batch to fill. The default is one second.
	FlushAfter time.Duration
	// Timeout is how long a node has for one request. The default is 30 seconds.
	Timeout time.Duration
	// Prepare, if set, is called before every Write to an index, so it should remember what it has done. It is the
	// place to install a template. It may be called concurrently.
	//
	// If it returns an error, nothing is sent to that index. The documents are dead letters if the error is marked by
	// topology.Permanent, and otherwise they wait.
	Prepare func(ctx context.Context, c *Client, index string) error
}

// Validate reports the first setting that cannot work. It reads no file and connects to nothing.
func (c Config) Validate() error {
	_, err := c.nodes()
	return err
}

// nodes validates c, and returns its URLs with no slash at their ends.
func (c Config) nodes() ([]*url.URL, error) {
	switch {
	case len(c.URLs) == 0:
		return nil, errors.New("no URL: give at least one node's, such as http://localhost:9200")
	case c.FlushAfter < 0:
		return nil, fmt.Errorf("FlushAfter %v is negative", c.FlushAfter)
	case c.Timeout < 0:
		return nil, fmt.Errorf("timeout %v is negative", c.Timeout)
	case (c.Username == "") != (c.Password == ""):
		return nil, errors.New("a user name and a password go together, and one of them is empty")
	case c.Username != "" && c.APIKey != "":
		return nil, errors.New("give either a user name and a password or an API key, not both")
	case strings.ContainsFunc(c.apiKey(), func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New(`the API key has a space or an illegal character: give its "encoded" form alone`)
	}
	nodes := make([]*url.URL, len(c.URLs))
	for i, text := range c.URLs {
		u, err := parseNode(text)
		nodes[i] = u
		switch {
		case err != nil:
		case u.User != nil && (c.Username != "" || c.APIKey != ""):
			err = errors.New("has credentials, and so have the settings: keep one of them")
		case u.Scheme != "https" && c.CAFile != "":
			err = errors.New("must begin with https://, since there is a CA file")
		case u.Path != nodes[0].Path:
			err = errors.New("has another path than the first")
		}
		if err != nil { // a malformed URL may have its password anywhere, so name it by its number
			return nil, fmt.Errorf("URL %d of %d %w", i+1, len(c.URLs), err)
		}
	}
	return nodes, nil
}

// parseNode's errors complete a sentence about the URL, and quote none of it.
func parseNode(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if strings.Count(text, "://") > 1 {
		return nil, errors.New("holds several addresses: give them as a list")
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host != "" && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		return nil, errors.New("is not of the form http://host:9200; in a password, write such marks as / ? # % as %XX")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("must begin with http:// or https://")
	case u.Hostname() == "" || strings.Contains(u.Host, ","):
		return nil, errors.New("must name one host")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("must have no query or fragment")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("has a port that is not from 1 to 65535")
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	return u, nil
}

// apiKey returns the key in the encoded form that the header needs. That form has no colon.
func (c Config) apiKey() string {
	key := strings.TrimSpace(c.APIKey)
	if strings.Contains(key, ":") {
		return base64.StdEncoding.EncodeToString([]byte(key))
	}
	return key
}

// tls returns nil for the system's defaults.
func (c Config) tls() (*tls.Config, error) {
	if c.CAFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, byteOrderMark)) {
		return nil, fmt.Errorf("the CA file %s has no certificate in PEM form: convert it with openssl", c.CAFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}
