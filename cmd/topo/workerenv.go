package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/topo/topo/internal/base/name"
)

// workerEnvFlags adds the flags that say which variables workers get.
func workerEnvFlags(flags *pflag.FlagSet, dir *string, files, pass *map[string][]string) {
	*files, *pass = map[string][]string{}, map[string][]string{}
	flags.StringVar(dir, "env-dir", "", "a `folder` in which TOPOLOGY.env has that topology's secrets, as NAME=VALUE lines")
	flags.Func("env-file", "a `TOPOLOGY=FILE` with one topology's secrets, or a FILE with variables for all (repeatable)",
		func(list string) error {
			if _, err := os.Stat(list); err == nil { // a file's name may have a comma or an = too
				(*files)[""] = append((*files)[""], list)
				return nil
			}
			return addByTopology(*files, list)
		})
	flags.Func("pass-env", "a `TOPOLOGY=NAME` of a variable that a topology inherits, or a NAME for all; AWS_* is a pattern (repeatable)",
		func(list string) error { return addByTopology(*pass, list) })
}

// addByTopology parses a comma-separated list of TOPOLOGY=VALUE and VALUE into values. A VALUE with no topology is for
// all topologies, and is stored under "".
func addByTopology(values map[string][]string, list string) error {
	if list == "" {
		return nil
	}
	for entry := range strings.SplitSeq(list, ",") {
		topology, value, named := strings.Cut(entry, "=")
		topology = strings.TrimSpace(topology)
		if !named || name.Check("topology", topology) != nil {
			topology, value = "", entry
		}
		if value = strings.TrimSpace(value); value == "" {
			return errors.New("an entry is empty, or has nothing after its =")
		}
		values[topology] = append(values[topology], value)
	}
	return nil
}
