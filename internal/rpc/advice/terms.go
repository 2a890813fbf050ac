package advice

import "strings"

// Remedy is something that the caller of a command can set or do, in the words of the topo command and of package
// client. An error shows the command's words unless it is reworded, because such text is also stored and shown in a status.
type Remedy struct{ CLI, Go string }

func (r Remedy) String() string { return r.CLI }

// Setting is a daemon's flag, and its field in nimbus.Config or supervisor.Config. The daemons are libraries, so an error
// shows the field unless it is reworded.
type Setting Remedy

func (s Setting) String() string { return s.Go }

// Command returns a topo command, with its arguments, for which the Go client has a method of the same name.
func Command(verb string, args ...string) Remedy {
	return Remedy{"`" + strings.Join(append([]string{"topo", verb}, args...), " ") + "`", "Client." + strings.ToUpper(verb[:1]) + verb[1:]}
}

// Remedies of the client.
var (
	Nimbus           = Remedy{"--nimbus", "Config.Nimbus"}
	NimbusUsers      = Remedy{"--nimbus-user", "Config.NimbusUsers"}
	ClientCerts      = Remedy{"--certs", "Config.Certs"}
	NimbusAllowUsers = Remedy{"--allow-user", "nimbus.Config.AllowUsers"}
	Tags             = Remedy{"--tags", "Program.Tags"}
	Files            = Remedy{"--file", "Program.Files"}
	InAFile          = Remedy{"a --file", "a file in Program.Files"}
	Env              = Remedy{"--env", "Program.Env"}
	ForgetHosts      = Remedy{"--forget-hosts", "Submission.ForgetHosts"}
	Watch            = Remedy{"--watch", "TrialTerms.Watch"}
	TrialTimeout     = Remedy{"--timeout", "TrialTerms.Timeout"}
	Revision         = Remedy{"--revision", "a revision other than 0"}
)

// The daemons' settings.
var (
	Advertise     = Setting{"--advertise", "Config.Advertise"}
	AllowUsers    = Setting{"--allow-user", "Config.AllowUsers"}
	Certs         = Setting{"--certs", "Config.Certs"}
	Checkpoints   = Setting{"--checkpoints", "Config.Checkpoints"}
	Cores         = Setting{"--cores", "Config.Cores"}
	Dir           = Setting{"--dir", "Config.Dir"}
	EnvDir        = Setting{"--env-dir", "Config.EnvDir"}
	EnvFiles      = Setting{"--env-file", "Config.EnvFiles"}
	Etcd          = Setting{"--etcd", "Config.Etcd"}
	FailoverAfter = Setting{"--failover-after", "Config.FailoverAfter"}
	Health        = Setting{"--health", "Config.Health"}
	Insecure      = Setting{"--insecure", "Config.Insecure"}
	KeepBlobs     = Setting{"--keep-blobs", "Config.KeepBlobs"}
	KeepLogs      = Setting{"--keep-logs", "Config.KeepLogs"}
	Labels        = Setting{"--label", "Config.Labels"}
	Listen        = Setting{"--listen", "Config.Listen"}
	MemoryBytes   = Setting{"--memory", "Config.MemoryBytes"}
	Metrics       = Setting{"--metrics", "Config.Metrics"}
	PassEnv       = Setting{"--pass-env", "Config.PassEnv"}
	Web           = Setting{"--web", "Config.Web"}
	WebCert       = Setting{"--web-cert", "Config.WebCert"}
	WebHosts      = Setting{"--web-host", "Config.WebHosts"}
	WorkerUsers   = Setting{"--worker-user", "Config.WorkerUsers"}
)
