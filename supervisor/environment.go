package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/topo/topo/internal/base/conceal"
	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const envSuffix = ".env"

var (
	passPattern = regexp.MustCompile(`^([A-Za-z_]\w*\*?|\*)$`)
	// variableName matches the words of a message that look like the name of a variable. Matching any word would blame
	// a variable called "file" for unrelated errors.
	variableName = regexp.MustCompile(`\b([A-Z][A-Z0-9]+|\w+_\w+)\b`)
)

// environment decides which variables each topology's workers get, and registers their values as secrets. It is safe
// for concurrent use.
type environment struct {
	own     []string            // the supervisor's, as NAME=VALUE
	pass    map[string][]string // Config.PassEnv
	files   map[string][]string // Config.EnvFiles
	dir     string
	secrets *secrets
	log     *slog.Logger

	exposed  sync.Map // the world-readable files that have been warned about
	withheld sync.Map // by topology, the names in own that its last worker did not get
	misnamed sync.Map // the files that warnOfMisnamed has reported
}

// setUpEnvironment creates s.env. It also hides this process's environment, so that workers of the same user cannot
// read variables that they do not inherit.
func (s *supervisor) setUpEnvironment() (err error) {
	if s.env, err = newEnvironment(s.cfg, os.Environ(), &s.secrets, s.queuedLog()); err != nil || s.cfg.Work != nil {
		return err
	}
	return conceal.Process()
}

// newEnvironment validates the settings. It reads every file at once, because dead letters from other hosts may quote
// their values before any worker has started here.
func newEnvironment(cfg Config, own []string, secrets *secrets, log *slog.Logger) (*environment, error) {
	e := &environment{own: own, pass: cfg.PassEnv, files: cfg.EnvFiles, dir: cfg.EnvDir, secrets: secrets, log: log}
	for topology, patterns := range e.pass {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return !passPattern.MatchString(pattern) }) {
			return nil, advice.Errorf("%s takes the names of variables, such as DB_URL or AWS_*, and not their values", advice.PassEnv)
		}
		if err := name.Check("topology", topology); topology != "" && err != nil {
			return nil, advice.Errorf("%s: %w", advice.PassEnv, err)
		}
		e.inherited(topology)
		e.warnOfUnset(topology, patterns)
	}
	for topology, paths := range e.files {
		if err := name.Check("topology", topology); topology != "" && err != nil {
			return nil, advice.Errorf("%s: %w", advice.EnvFiles, err)
		}
		if _, err := e.read(paths...); err != nil {
			return nil, advice.Errorf("%s: %w", advice.EnvFiles, err)
		}
	}
	if e.dir == "" {
		return e, nil
	}
	entries, err := os.ReadDir(e.dir)
	if err != nil {
		return nil, advice.Errorf("%s: %w; make it with `install -d -m 700 %s`", advice.EnvDir, err, e.dir)
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), envSuffix) {
			_, _ = e.read(filepath.Join(e.dir, entry.Name())) // a bad file stops only its topology, which reports it
		}
	}
	e.warnOfMisnamed()
	return e, nil
}

// warnOfMisnamed warns, once for each, of the files in the folder that no topology will get.
func (e *environment) warnOfMisnamed() {
	entries, _ := os.ReadDir(e.dir) // the callers report a folder that is missing
	for _, entry := range entries {
		file := entry.Name()
		if entry.IsDir() || strings.HasPrefix(file, ".") || strings.HasSuffix(file, envSuffix) {
			continue
		}
		if _, warned := e.misnamed.LoadOrStore(file, true); !warned {
			e.log.Warn("ignoring a file of variables that is not named TOPOLOGY.env", "file", filepath.Join(e.dir, file))
		}
	}
}

// inherited returns the supervisor's variables that a topology gets.
func (e *environment) inherited(topology string) (env []string) {
	for _, v := range e.own {
		passed := isAmong(nameOf(v), e.pass[""]) || isAmong(nameOf(v), e.pass[topology])
		if isHostSetting(v) || passed && nameOf(v) != program.DescribeVar {
			env = append(env, v)
		}
	}
	e.noteSecrets(env)
	return env
}

// secretsIn returns the values in env that should be hidden.
func secretsIn(env []string) (values []string) {
	for _, v := range env {
		if _, value, _ := strings.Cut(v, "="); isSecret(v) && len(value) >= minSecretBytes {
			values = append(values, value)
		}
	}
	return values
}

func (e *environment) noteSecrets(env []string) {
	for _, value := range secretsIn(env) {
		e.secrets.add(value)
	}
}

func (e *environment) read(paths ...string) (env []string, _ error) {
	for _, path := range paths {
		more, err := readEnvFile(path)
		if err != nil {
			return nil, err
		}
		e.noteSecrets(more)
		e.warnIfExposed(path, more)
		env = append(env, more...)
	}
	return env, nil
}

// privateFiles returns the files of variables that apply only to the given topology.
func (e *environment) privateFiles(topology string) ([]string, error) {
	if e.dir == "" {
		return e.files[topology], nil
	}
	if _, err := os.Stat(e.dir); err != nil { // a missing mount must not look like a topology without secrets
		return nil, fmt.Errorf("read the supervisor's folder of variable files: %w", err)
	}
	path := filepath.Join(e.dir, topology+envSuffix)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		e.warnOfMisnamed() // the file may be newer than the supervisor
		return e.files[topology], nil
	}
	return slices.Concat([]string{path}, e.files[topology]), nil
}

// givenSecrets are the values to hide in a worker's environment.
type givenSecrets struct{ fromFiles, inherited []string }

// of reads the files, and returns the environment of a topology's workers. given holds the variables that were
// submitted with the topology. If a name occurs twice, the last value counts.
func (e *environment) of(topology string, user *account, given []string) ([]string, givenSecrets, error) {
	private, err := e.privateFiles(topology)
	if err != nil {
		return nil, givenSecrets{}, err
	}
	fromFiles, err := e.read(slices.Concat(e.files[""], private)...)
	if err != nil {
		return nil, givenSecrets{}, err
	}
	inherited := e.inherited(topology)
	return slices.Concat(inherited, user.env(), fromFiles, given), givenSecrets{secretsIn(fromFiles), secretsIn(inherited)}, nil
}

// workerEnv returns the environment for a start of one of a topology's workers, and the secrets in it.
func (s *supervisor) workerEnv(topology string, p *topov1.Program) ([]string, givenSecrets, error) {
	private, err := s.env.privateFiles(topology)
	if err := cmp.Or(err, s.users.checkPrivate(topology, private)); err != nil {
		return nil, givenSecrets{}, err
	}
	env, given, err := s.env.of(topology, s.users.of(topology), p.GetEnv())
	if err != nil {
		return nil, givenSecrets{}, err
	}
	s.env.withheld.Store(topology, s.env.missingFrom(env))
	return env, given, nil
}

// checkPrivate refuses a topology's files if the workers of another could read them.
func (u users) checkPrivate(topology string, paths []string) error {
	for other, a := range u {
		for _, path := range paths {
			if other != topology && a.as(func() error { return canOpen(path) }) == nil {
				return fmt.Errorf("other topologies, which run as %s, can read the secrets in %s: give it to root, with mode 600",
					a.name, path)
			}
		}
	}
	return nil
}

func canOpen(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return f.Close()
}

// missingFrom returns the names of the supervisor's variables that env lacks, except those that no program is likely to
// need.
func (e *environment) missingFrom(env []string) (names []string) {
	for _, v := range e.own {
		name := nameOf(v)
		if !isAmong(name, sessionNames) && !slices.ContainsFunc(env, func(v string) bool { return nameOf(v) == name }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// logWithheld logs the names of the supervisor's variables that workers do not inherit, except for Topo's own.
func (s *supervisor) logWithheld() {
	names := s.env.missingFrom(s.env.inherited(""))
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "TOPO_") })
	if len(names) > 0 && s.cfg.Work == nil {
		s.log.Info("workers do not inherit these variables", "names", strings.Join(names, " "),
			"advice", advice.Errorf("give a topology what it needs with %s, %s or %s", advice.EnvDir, advice.EnvFiles, advice.PassEnv))
	}
}

// explain checks whether a worker's error or output names a variable that the supervisor has but did not pass on. If
// so, it appends separator and advice on how to pass it. Users read the advice in `topo status`, so it names flags.
func (e *environment) explain(topology, text, separator string) string {
	stored, _ := e.withheld.Load(topology)
	withheld, _ := stored.([]string)
	mentioned := variableName.FindAllString(text, -1)
	names := slices.DeleteFunc(slices.Clone(withheld), func(name string) bool { return !slices.Contains(mentioned, name) })
	if len(names) == 0 {
		return text
	}
	file := "a file for --env-file " + topology + "=FILE"
	if e.dir != "" {
		file = filepath.Join(e.dir, topology+envSuffix)
	}
	return fmt.Sprintf("%s%sthe supervisor has %s, which workers do not inherit: use %s, or give the supervisor --pass-env %s=%s",
		text, separator, strings.Join(names, " and "), file, topology, strings.Join(names, ","+topology+"="))
}

// explainIn is explain for each error in a report.
func (e *environment) explainIn(topology string, report *topov1.WorkerReport) {
	for _, text := range errorsIn(report) {
		*text = e.explain(topology, *text, "; ")
	}
}

// warnOfUnset warns of each pattern in Config.PassEnv that matches no variable.
func (e *environment) warnOfUnset(topology string, patterns []string) {
	for _, pattern := range patterns {
		if slices.ContainsFunc(e.own, func(v string) bool { return isAmong(nameOf(v), []string{pattern}) }) {
			continue
		}
		if topology != "" {
			pattern = topology + "=" + pattern
		}
		e.log.Warn("cannot pass on a variable that the supervisor does not have", "pass_env", pattern,
			"advice", advice.Errorf("set it, or correct its name in %s", advice.PassEnv))
	}
}

// warnIfExposed warns of a file of secrets that every user can read. It warns only once, unless the file is fixed and
// then exposed again.
func (e *environment) warnIfExposed(path string, env []string) {
	if len(secretsIn(env)) == 0 || !everyoneCanRead(path) {
		e.exposed.Delete(path)
	} else if _, warned := e.exposed.LoadOrStore(path, true); !warned {
		e.log.Warn("every user of this machine can read a file of secrets: close it with chmod 600", "path", path)
	}
}

// everyoneCanRead reports whether the modes of a file and of its parent folders let every user read it.
func everyoneCanRead(path string) bool {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return false
	}
	for needed := os.FileMode(0o004); ; path, needed = filepath.Dir(path), 0o001 {
		if info, err := os.Stat(path); err != nil || info.Mode()&needed == 0 {
			return false
		}
		if path == filepath.Dir(path) {
			return true
		}
	}
}
