package s3creds

// The services that hand out temporary credentials: STS, a container's agent, and an instance's metadata.

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/storage/sigv4"
)

const (
	serviceTimeout = 10 * time.Second
	// instanceTimeout is short, because on most machines nothing answers at that address.
	instanceTimeout = time.Second
	maxAnswerBytes  = 1 << 20

	ecsAgent = "http://169.254.170.2"
)

// role is a role to assume through STS.
type role struct{ arn, session, externalID, region string }

// callSTS asks STS for a role's credentials. form has the Action and its own parameters. The request is signed with
// signer, unless that is anonymous.
func (p Process) callSTS(ctx context.Context, r role, form url.Values, signer sigv4.Credentials) (sigv4.Credentials, error) {
	form.Set("Version", "2011-06-15")
	form.Set("RoleArn", r.arn)
	form.Set("RoleSessionName", cmp.Or(r.session, "topo"))
	region := cmp.Or(p.getenv("AWS_REGION"), p.getenv("AWS_DEFAULT_REGION"), r.region, "us-east-1")
	endpoint := "https://sts." + region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		endpoint += ".cn"
	}
	endpoint = cmp.Or(p.getenv("AWS_ENDPOINT_URL_STS"), p.getenv("AWS_ENDPOINT_URL"), endpoint)
	request := form.Encode()
	body, err := call(ctx, newClient(serviceTimeout, http.ProxyFromEnvironment), http.MethodPost, endpoint, request, func(req *http.Request) {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		signer.Sign(req, "sts", region, sigv4.Hash([]byte(request)), time.Now())
	})
	var answer struct {
		Role        sigv4.Credentials `xml:"AssumeRoleResult>Credentials"`
		WebIdentity sigv4.Credentials `xml:"AssumeRoleWithWebIdentityResult>Credentials"`
		Message     string            `xml:"Error>Message"`
		S3Message   string            `xml:"Message"` // some compatible servers answer with an error of S3's form
	}
	_ = xml.Unmarshal(body, &answer) // an unreadable answer has no credentials, which the callers report
	if err != nil {
		return sigv4.Credentials{}, fmt.Errorf("%w: %.300q", err, cmp.Or(answer.Message, answer.S3Message))
	}
	return cmp.Or(answer.Role, answer.WebIdentity), nil
}

func (p Process) assume(ctx context.Context, base keys, r role) (keys, error) {
	form := url.Values{"Action": {"AssumeRole"}}
	if r.externalID != "" {
		form.Set("ExternalId", r.externalID)
	}
	creds, err := p.callSTS(ctx, r, form, base.Credentials)
	if err != nil {
		return keys{}, fmt.Errorf("assume the role %s with the credentials from %s: %w", r.arn, base.source, err)
	}
	return complete("the role "+r.arn, creds)
}

func (p Process) fromWebIdentity(ctx context.Context, tokenFile string, r role) (keys, error) {
	if r.arn == "" {
		return keys{}, errors.New("a web identity's token needs a role: set AWS_ROLE_ARN, or role_arn in the profile")
	}
	source := "the web identity's role " + r.arn
	token, err := p.ReadFile(tokenFile)
	if err != nil {
		return keys{}, fmt.Errorf("%s: %w", source, err)
	}
	form := url.Values{"Action": {"AssumeRoleWithWebIdentity"}, "WebIdentityToken": {strings.TrimSpace(string(token))}}
	creds, err := p.callSTS(ctx, r, form, sigv4.Credentials{})
	if err != nil {
		return keys{}, fmt.Errorf("%s: %w", source, err)
	}
	return complete(source, creds)
}

func (p Process) fromContainer(ctx context.Context) (keys, error) {
	const source = "the container's role"
	endpoint, err := p.containerEndpoint()
	if err != nil || endpoint == "" {
		return keys{}, err
	}
	token := p.getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
	if file := p.getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); file != "" {
		data, err := p.ReadFile(file)
		if err != nil {
			return keys{}, fmt.Errorf("%s: %w", source, err)
		}
		token = strings.TrimSpace(string(data))
	}
	body, err := call(ctx, newClient(serviceTimeout, nil), http.MethodGet, endpoint, "", withHeader("Authorization", token))
	if err != nil {
		return keys{}, fmt.Errorf("%s: %w", source, err)
	}
	return keysInJSON(source, body)
}

// containerEndpoint returns the URL of the container's agent, or "" outside a container.
func (p Process) containerEndpoint() (string, error) {
	if path := p.getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return ecsAgent + "/" + strings.TrimPrefix(path, "/"), nil
	}
	endpoint := p.getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	if endpoint == "" {
		return "", nil
	}
	if u, err := url.Parse(endpoint); err == nil {
		agents := []string{"localhost", "169.254.170.2", "169.254.170.23", "fd00:ec2::23"}
		ip, _ := netip.ParseAddr(u.Hostname()) // for a host name, ip is the zero address
		if u.Scheme == "https" || ip.IsLoopback() || slices.Contains(agents, u.Hostname()) {
			return endpoint, nil
		}
	}
	return "", errors.New("AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name loopback or the agent of ECS or EKS")
}

func (p Process) fromInstance(ctx context.Context) (keys, error) {
	const source = "the instance's role"
	if strings.EqualFold(p.getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return keys{}, errors.New("AWS_EC2_METADATA_DISABLED rules out " + source)
	}
	endpoint := "http://169.254.169.254"
	if strings.EqualFold(p.getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"), "IPv6") {
		endpoint = "http://[fd00:ec2::254]"
	}
	endpoint = strings.TrimSuffix(cmp.Or(p.getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), endpoint), "/")
	client := newClient(instanceTimeout, nil)
	token, err := call(ctx, client, http.MethodPut, endpoint+"/latest/api/token", "", withHeader("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60"))
	if err != nil { // version 1 of the service has no tokens, and a hop limit of 1 keeps them from containers
		token = nil
	}
	roles := endpoint + "/latest/meta-data/iam/security-credentials/"
	withToken := withHeader("X-Aws-Ec2-Metadata-Token", string(token))
	body, err := call(ctx, client, http.MethodGet, roles, "", withToken)
	if err == nil {
		name, _, _ := strings.Cut(string(body), "\n")
		body, err = call(ctx, client, http.MethodGet, roles+url.PathEscape(name), "", withToken)
	}
	if err != nil {
		return keys{}, fmt.Errorf("%s: %w", source, err)
	}
	return keysInJSON(source, body)
}

// newClient returns a client that keeps no connection, since its requests are minutes apart, and follows no redirect.
func newClient(timeout time.Duration, proxy func(*http.Request) (*url.URL, error)) *http.Client {
	return &http.Client{
		Timeout: timeout, Transport: &http.Transport{Proxy: proxy, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// withHeader returns an argument for call that sets a header, unless the value is empty.
func withHeader(name, value string) func(*http.Request) {
	return func(req *http.Request) {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
}

// call makes a request, after prepare has set its headers. It returns the answer's body even with a bad status. Its
// errors leave out the URL's path, because on ECS the path is the task's secret.
func call(ctx context.Context, client *http.Client, method, endpoint, body string, prepare func(*http.Request)) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	prepare(req)
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("ask %s: %w", req.URL.Host, cmp.Or(errors.Unwrap(err), err))
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", req.URL.Host, resp.Status)
	}
	return answer, err
}

// keysInJSON reads the answer of a container's agent, of an instance's metadata, or of a credential_process.
func keysInJSON(source string, data []byte) (keys, error) {
	var answer struct {
		AccessKeyID, SecretAccessKey, SessionToken, Token string
		Expiration                                        time.Time
	}
	if json.Unmarshal(data, &answer) != nil { // its error could quote a secret
		return keys{}, fmt.Errorf("%s: the answer is not JSON with AccessKeyId, SecretAccessKey and an Expiration in RFC 3339", source)
	}
	return complete(source, sigv4.Credentials{
		AccessKeyID: answer.AccessKeyID, SecretAccessKey: answer.SecretAccessKey,
		SessionToken: cmp.Or(answer.SessionToken, answer.Token), Expiration: answer.Expiration,
	})
}

// complete returns the credentials that a service has sent, or an error if a part of them is missing.
func complete(source string, creds sigv4.Credentials) (keys, error) {
	if creds.AccessKeyID == "" || creds.SecretAccessKey == "" {
		return keys{}, fmt.Errorf("%s: the answer has no credentials", source)
	}
	return keys{Credentials: creds, source: source}, nil
}
