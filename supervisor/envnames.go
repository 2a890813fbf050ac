package supervisor

// This file classifies environment variables by name. A name that ends in * matches every name with that prefix.

import (
	"os"
	"slices"
	"strings"
)

// hostSettings describe the machine and hold no secret, so every worker inherits them.
var hostSettings = strings.Fields(`
	PATH HOME USER LOGNAME SHELL HOSTNAME TMPDIR TMP TEMP TERM NO_COLOR LANG LANGUAGE LC_* TZ TZDIR ZONEINFO
	XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR
	GOMAXPROCS GOGC GOMEMLIMIT GODEBUG GOTRACEBACK GORACE GOCOVERDIR
	LD_LIBRARY_PATH DYLD_LIBRARY_PATH MALLOC_ARENA_MAX JAVA_HOME LOCALDOMAIN RES_OPTIONS HOSTALIASES
	SSL_CERT_FILE SSL_CERT_DIR OPENSSL_CONF OPENSSL_MODULES SASL_PATH KRB5_CONFIG KRB5CCNAME KRB5_KTNAME KRB5_CLIENT_KTNAME
	NO_PROXY no_proxy AWS_REGION AWS_DEFAULT_REGION AWS_CA_BUNDLE AWS_ENDPOINT_URL* AWS_EC2_METADATA_* TOPO_CONFIG`)

// proxies are host settings too, unless they have a user or a password.
var proxies = strings.Fields(`HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy`)

// sessionNames are set by shells, terminals and systemd. Nobody needs to be told that workers lack them.
var sessionNames = strings.Fields(`
	_ PWD OLDPWD SHLVL PS1 MAIL EDITOR VISUAL PAGER LESS* LS_COLORS COLORTERM TERM_* TMUX* DISPLAY WAYLAND_DISPLAY XAUTHORITY
	SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY SUDO_COMMAND SUDO_USER SUDO_UID SUDO_GID XDG_* DBUS_*
	INVOCATION_ID JOURNAL_STREAM NOTIFY_SOCKET SYSTEMD_* MEMORY_PRESSURE_* CONFIGURATION_DIRECTORY`)

// credentialPointers say where S3's credentials are. They are not inherited, but errors may show their values.
var credentialPointers = strings.Fields(`
	AWS_PROFILE AWS_DEFAULT_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_ROLE_ARN AWS_ROLE_SESSION_NAME
	AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE`)

func isAmong(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return name == pattern || wild && strings.HasPrefix(name, prefix)
	})
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// isHostSetting reports whether every worker inherits a NAME=VALUE.
func isHostSetting(variable string) bool {
	name := nameOf(variable)
	return isAmong(name, hostSettings) || isAmong(name, proxies) && !strings.Contains(variable, "@")
}

// hostEnv returns the host's settings in this process's environment.
func hostEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return !isHostSetting(v) })
}

// isSecret reports whether the value of a NAME=VALUE that a worker is given should be hidden.
func isSecret(variable string) bool {
	return !isHostSetting(variable) && !isAmong(nameOf(variable), sessionNames) && !isAmong(nameOf(variable), credentialPointers)
}

// isS3Credential reports whether a NAME=VALUE has S3's credentials, or leads to them.
func isS3Credential(variable string) bool {
	return strings.HasPrefix(variable, "AWS_") && !isHostSetting(variable)
}
