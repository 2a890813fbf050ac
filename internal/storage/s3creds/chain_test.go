package s3creds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/storage/sigv4"
)

// mockServices stands for STS, a container's agent and an instance's metadata. Each names itself in the key's id.
func mockServices(t *testing.T) string {
	answer := func(w http.ResponseWriter, id string) {
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T00:00:00Z"}`, id)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		_, signer, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		signer, _, _ = strings.Cut(signer, "/")
		if r.FormValue("RoleArn") == "closed" {
			http.Error(w, "<ErrorResponse><Error><Message>Not authorized</Message></Error></ErrorResponse>", http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials>
			<AccessKeyId>%s as %s by %s%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
			<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.FormValue("Action"), r.FormValue("RoleArn"), r.FormValue("RoleSessionName"), r.FormValue("WebIdentityToken"), signer)
	})
	mux.HandleFunc("GET /agent", func(w http.ResponseWriter, r *http.Request) { answer(w, "container "+r.Header.Get("Authorization")) })
	mux.HandleFunc("PUT /v2/latest/api/token", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "v2") })
	const roles = "GET /{version}/latest/meta-data/iam/security-credentials/"
	mux.HandleFunc(roles+"{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "web") })
	mux.HandleFunc(roles+"web", func(w http.ResponseWriter, r *http.Request) {
		answer(w, "instance-"+cmp.Or(r.Header.Get("X-Aws-Ec2-Metadata-Token"), "v1"))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// processIn returns a process whose every service is the mock. In env, @ stands for the mock and ^ for the home folder.
func processIn(home, mock string, env ...string) Process {
	p := Process{ReadFile: os.ReadFile}
	for _, v := range append([]string{"HOME=^", "AWS_ENDPOINT_URL_STS=@", "AWS_EC2_METADATA_SERVICE_ENDPOINT=@/v2/"}, env...) {
		p.Env = append(p.Env, strings.NewReplacer("@", mock, "^", home).Replace(v))
	}
	return p
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		t.Fatal(err)
	}
}

func TestTheChain(t *testing.T) {
	home, mock := t.TempDir(), mockServices(t)
	write(t, home+"/token", "jwt\n")
	write(t, home+"/get keys", "#!/bin/sh\n"+`echo "{\"Version\": 1, \"AccessKeyId\": \"process $WHO\", \"SecretAccessKey\": \"s\"}"`)
	write(t, home+"/other", "[default]\naws_access_key_id=other\naws_secret_access_key=s\n")
	write(t, home+"/broken", "[hunter2\n")
	write(t, home+"/.aws/credentials", "\ufeff[shop]\r\nAWS_ACCESS_KEY_ID = file # rotated\r\naws_secret_access_key = a#b;c=\r\n")
	write(t, home+"/.aws/config", strings.ReplaceAll(`
[default]
region = eu-west-1
s3 =
  max_concurrent_requests = 2
[profile shop]
aws_access_key_id = overridden
[profile process]
credential_process = "^/get keys"
[profile failing]
credential_process = echo hunter2; echo please log in >&2; exit 3
[profile garbled]
credential_process = echo hunter2
[profile role]
role_arn = writer
source_profile = shop
[profile instance-role]
role_arn = writer
credential_source = Ec2InstanceMetadata
[profile identity]
role_arn = pod
role_session_name = mine
web_identity_token_file = ^/token
[profile a]
role_arn = a
source_profile = b
[profile b]
role_arn = b
source_profile = a
[profile sso]
sso_session = corp
`, "^", home))

	for env, want := range map[string]string{
		"AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=s AWS_PROFILE=shop": "env",

		"AWS_PROFILE=shop":                                     "file",
		"AWS_SHARED_CREDENTIALS_FILE=~/other":                  "other",
		"AWS_PROFILE=process WHO=me":                           "process me",
		"AWS_PROFILE=role":                                     "writer as topo by file",
		"AWS_PROFILE=instance-role":                            "writer as topo by instance-v2",
		"AWS_PROFILE=identity":                                 "pod as mine by jwt",
		"AWS_WEB_IDENTITY_TOKEN_FILE=^/token AWS_ROLE_ARN=pod": "pod as topo by jwt",
		"":                                       "instance-v2",
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=@/v1": "instance-v1",

		"AWS_CONTAINER_CREDENTIALS_FULL_URI=@/agent AWS_CONTAINER_AUTHORIZATION_TOKEN=plain":        "container plain",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=@/agent AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=^/token": "container jwt",
	} {
		got, err := New(processIn(home, mock, strings.Fields(env)...), true).Get(t.Context())
		if err != nil || got.AccessKeyID != want || want == "file" && got.SecretAccessKey != "a#b;c=" {
			t.Errorf("%s: got %+v, %v; want the key %q", env, got, err, want)
		}
	}
	for env, want := range map[string]string{
		"AWS_EC2_METADATA_DISABLED=true":                          "no credentials for S3 were found",
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=@":                     "no credentials for S3 were found",
		"AWS_ACCESS_KEY_ID=hunter2":                               "only one of",
		"AWS_PROFILE=absent":                                      `"absent" is in neither`,
		"AWS_PROFILE=failing":                                     "please log in",
		"AWS_PROFILE=garbled":                                     "is not JSON",
		"AWS_PROFILE=a":                                           "loop",
		"AWS_PROFILE=sso":                                         "export-credentials",
		"AWS_CONFIG_FILE=^/broken":                                "broken is not a file of",
		"AWS_WEB_IDENTITY_TOKEN_FILE=^/token":                     "set AWS_ROLE_ARN",
		"AWS_WEB_IDENTITY_TOKEN_FILE=^/token AWS_ROLE_ARN=closed": "Not authorized",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=@/hunter2":            "404",
	} {
		_, err := New(processIn(home, mock, strings.Fields(env)...), true).Get(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error with %q", env, err, want)
		}
	}
}

// This only builds the URL, and asks nobody.
func TestAContainersTokenGoesOnlyToItsAgent(t *testing.T) {
	for env, want := range map[string]string{
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/v2/id":           ecsAgent + "/v2/id",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=https://agent.test/a": "https://agent.test/a",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://agent.test/a":  "",
	} {
		if got, err := (Process{Env: []string{env}}).containerEndpoint(); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gives %q, %v", env, got, err)
		}
	}
}

func wantKey(t *testing.T, p *Provider, want string) {
	t.Helper()
	if got, err := p.Get(t.Context()); err != nil || got.AccessKeyID != want {
		t.Fatalf("got the key %q, %v; want %q", got.AccessKeyID, err, want)
	}
}

func TestARotatedFileIsUsedAtOnce(t *testing.T) {
	home := t.TempDir()
	p := New(processIn(home, mockServices(t), "AWS_EC2_METADATA_DISABLED=true"), false)
	for _, id := range []string{"first", "second"} {
		write(t, home+"/.aws/credentials", "[default]\naws_secret_access_key=s\naws_access_key_id="+id)
		wantKey(t, p, id)
	}
	write(t, home+"/.aws/credentials", "") // as while it is being written
	wantKey(t, p, "second")
}

func TestASlowSearchOutlivesItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		searches := 0
		p := &Provider{find: func(ctx context.Context) (keys, error) {
			searches++
			time.Sleep(10 * time.Second)
			return keys{Credentials: sigv4.Credentials{AccessKeyID: fmt.Sprint(searches)}}, ctx.Err()
		}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := p.Get(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		time.Sleep(10 * time.Second)
		wantKey(t, p, "1")
	})
}

func TestRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var issued int
		var outage error
		p := &Provider{find: func(context.Context) (keys, error) {
			if outage != nil {
				return keys{}, outage
			}
			issued++
			return keys{Credentials: sigv4.Credentials{AccessKeyID: fmt.Sprint(issued), Expiration: time.Now().Add(10 * time.Minute)}}, nil
		}}
		wantKey(t, p, "1")
		time.Sleep(4 * time.Minute)
		wantKey(t, p, "1")
		time.Sleep(2 * time.Minute)
		wantKey(t, p, "2")

		p.Rejected()
		wantKey(t, p, "2")
		time.Sleep(retryAfter)
		wantKey(t, p, "3")

		outage = errNone
		time.Sleep(9 * time.Minute)
		wantKey(t, p, "3")
		time.Sleep(2 * time.Minute)
		if got, err := p.Get(t.Context()); !errors.Is(err, outage) {
			t.Fatalf("after their expiry got %+v, %v", got, err)
		}
		outage = nil
		time.Sleep(retryAfter)
		wantKey(t, p, "4")
	})
}
