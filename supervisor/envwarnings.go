package supervisor

// Warnings about settings that work, but are unlikely to be what their author wants.

import (
	"os"
	"path/filepath"
	"slices"
)

// warnOfUnset warns of each pattern in Config.PassEnv that matches no variable.
func (e *environment) warnOfUnset(topology string, patterns []string) {
	for _, pattern := range patterns {
		if slices.ContainsFunc(e.own, func(v string) bool { return isAmong(nameOf(v), []string{pattern}) }) {
			continue
		}
		if topology != "" {
			pattern = topology + "=" + pattern
		}
		e.log.Warn("Config.PassEnv names a variable that the supervisor does not have: set it, or correct the name", "pass_env", pattern)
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
