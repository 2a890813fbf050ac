package s3creds

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"gopkg.in/ini.v1"
)

const (
	// processTimeout is how long a credential_process may run.
	processTimeout = time.Minute
	// maxRoles is the longest chain of source_profile. It also ends a loop.
	maxRoles = 8
)

var errTimedOut = fmt.Errorf("timed out and was killed: it must finish within %.0f s", processTimeout.Seconds())

// profiles holds the settings of the shared files, by profile and name.
type profiles map[string]map[string]string

func (p Process) fromFiles(ctx context.Context) (keys, error) {
	all := profiles{}
	for _, file := range []struct{ variable, name string }{{"AWS_CONFIG_FILE", "config"}, {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}} {
		if err := p.readProfiles(all, file.variable, file.name); err != nil {
			return keys{}, err
		}
	}
	name := cmp.Or(p.getenv("AWS_PROFILE"), p.getenv("AWS_DEFAULT_PROFILE"), "default")
	if name == "default" && all[name] == nil {
		return keys{}, nil
	}
	return p.fromProfile(ctx, all, name, maxRoles)
}

// readProfiles adds the profiles of the file that the variable names, or else those of ~/.aws/NAME.
func (p Process) readProfiles(into profiles, variable, name string) error {
	given, home := p.getenv(variable), p.getenv("HOME")
	if given == "" && home == "" {
		return nil
	}
	path := cmp.Or(given, filepath.Join(home, ".aws", name))
	if rest, ok := strings.CutPrefix(path, "~/"); ok { // no shell has expanded it in a file of variables
		path = filepath.Join(home, rest)
	}
	data, err := p.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err != nil && given == "" { // a service's home is often unreadable for the service
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	}
	file, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys: true, SpaceBeforeInlineComment: true, PreserveSurroundedQuote: true, IgnoreContinuation: true,
		SkipUnrecognizableLines: true, KeyValueDelimiters: "=",
	}, data)
	if err != nil { // the parser's error would quote the line, which may hold a secret
		return fmt.Errorf("%s is not a file of [PROFILE] and NAME = VALUE lines", path)
	}
	for _, section := range file.Sections() {
		profile := strings.TrimSpace(strings.TrimPrefix(section.Name(), "profile "))
		if into[profile] == nil {
			into[profile] = map[string]string{}
		}
		maps.Copy(into[profile], section.KeysHash())
	}
	return nil
}

func (p Process) fromProfile(ctx context.Context, all profiles, name string, rolesLeft int) (keys, error) {
	settings, source := all[name], fmt.Sprintf("the AWS profile %q", name)
	get := func(key string) string { return strings.Trim(settings[key], `"'`) }
	own, err := storedKeys(source, get("aws_access_key_id"), get("aws_secret_access_key"), get("aws_session_token"))
	wanted := role{arn: get("role_arn"), session: get("role_session_name"), externalID: get("external_id"), region: get("region")}
	switch {
	case settings == nil:
		return keys{}, fmt.Errorf("%s is in neither ~/.aws/config (AWS_CONFIG_FILE) nor ~/.aws/credentials "+
			"(AWS_SHARED_CREDENTIALS_FILE), or this user cannot read them", source)
	case err != nil:
		return keys{}, err
	case get("web_identity_token_file") != "":
		return p.fromWebIdentity(ctx, get("web_identity_token_file"), wanted)
	case wanted.arn != "":
		base := own
		switch from := get("source_profile"); {
		case rolesLeft == 0:
			err = errors.New("source_profile forms a loop")
		case from == "":
			base, err = p.fromNamedSource(ctx, get("credential_source"))
		case from != name:
			base, err = p.fromProfile(ctx, all, from, rolesLeft-1)
		}
		if err == nil && base.AccessKeyID == "" {
			err = errors.New("its role_arn needs a source_profile or a credential_source that has credentials")
		}
		if err != nil {
			return keys{}, fmt.Errorf("%s: %w", source, err)
		}
		return p.assume(ctx, base, wanted)
	case own.AccessKeyID != "":
		return own, nil
	case settings["credential_process"] != "":
		return p.fromCommand(ctx, "the credential_process of "+source, settings["credential_process"])
	case get("sso_session") != "" || get("sso_start_url") != "":
		return keys{}, fmt.Errorf("%s uses single sign-on: use another that has "+
			"`credential_process = aws configure export-credentials --profile %s`", source, name)
	}
	return keys{}, nil // such as a profile that sets only a region
}

func (p Process) fromNamedSource(ctx context.Context, name string) (keys, error) {
	switch name {
	case "Environment":
		return p.fromEnv(ctx)
	case "EcsContainer":
		return p.fromContainer(ctx)
	case "Ec2InstanceMetadata":
		return p.fromInstance(ctx)
	}
	return keys{}, nil
}

func (p Process) fromCommand(ctx context.Context, source, command string) (keys, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, processTimeout, errTimedOut)
	defer cancel()
	if p.running != nil {
		p.running.Store(&source)
		defer p.running.Store(nil)
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Env, cmd.WaitDelay = append([]string{}, p.Env...), time.Second // a nil Env would be this process's
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.User}
	cmd.Cancel = func() error { return killTree(cmd.Process.Pid) }
	out, err := cmd.Output()
	if err != nil && errors.Is(context.Cause(ctx), errTimedOut) {
		return keys{}, fmt.Errorf("%s %w", source, errTimedOut)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return keys{}, fmt.Errorf("%s: %w: %.300q", source, err, bytes.TrimSpace(exit.Stderr))
	}
	if err != nil {
		return keys{}, fmt.Errorf("%s: %w", source, err)
	}
	return keysInJSON(source, out)
}
