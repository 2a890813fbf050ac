package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/deadletter/admin"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// deadLettersCommand holds the flags of `topo dead-letters`, and the store that they select. Its verbs are in
// deadletters_verbs.go.
type deadLettersCommand struct {
	*cli
	query       topov1.LetterQuery
	dataDir     string
	recoverFrom string
	limit       uint
	all, detach bool
	timeout     time.Duration
	nimbusTyped bool // --nimbus was on the command line, and so overrides TOPO_DATA_DIR

	store  admin.Store
	idle   admin.Idle
	client *control.Client // nil outside a cluster
}

var letterVerbs = map[string]func(*deadLettersCommand, *cobra.Command) error{
	"list": (*deadLettersCommand).list, "show": (*deadLettersCommand).show,
	"replay": (*deadLettersCommand).replay, "purge": (*deadLettersCommand).purge,
}

// verbsOfFlag lists the flags that only some verbs take. The other verbs refuse them, because a purge that ignored
// --limit would delete too much.
var verbsOfFlag = map[string][]string{
	"limit": {"list", "show"}, "all": {"purge", "replay"}, "timeout": {"replay"}, "detach": {"replay"},
}

func (c *cli) deadLetters() *cobra.Command {
	l := &deadLettersCommand{cli: c}
	cmd := &cobra.Command{
		Use:   "dead-letters NAME list|show|replay|purge [ID...]",
		Short: "List, show, replay or purge the values that a topology gave up on",
		Long: `List, show, replay or purge the values that a topology gave up on.

It acts on the dead letters that match every filter, on all hosts of the cluster, whether or not the topology runs.
For a topology that runs standalone, name its data folder with --data-dir.

A time is in RFC 3339, a date (in UTC), or an age such as 15m, 2h or 7d.`,
		Example: `  topo dead-letters logs list --from 2h
  topo dead-letters logs show k7d2m4qaxw3fe
  topo dead-letters logs replay --component index --reason "mapping"
  topo dead-letters logs purge --to 30d --data-dir ./topo-data`,
		Args:              l.checkArgs,
		ValidArgsFunction: l.complete,
		PreRunE:           func(_ *cobra.Command, args []string) error { return l.checkQuery(args[1]) },
		RunE:              l.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&l.query.Component, "component", "", "only the dead letters of the component with this `name`")
	flags.StringVar(&l.query.Reason, "reason", "", "only dead letters whose error contains this `text`, ignoring case")
	flags.Func("from", "only dead letters from this `time` on", timestamp(&l.query.From))
	flags.Func("to", "only dead letters before this `time`", timestamp(&l.query.To))
	flags.StringVar(&l.dataDir, "data-dir", "", "the data `folder` of a topology that runs standalone, such as ./topo-data")
	flags.StringVar(&l.recoverFrom, "recover-from", "",
		"with --data-dir: first take over the dead letters that a lost data folder has left in the checkpoint store at this `URL`")
	flags.UintVar(&l.limit, "limit", 0, "list, show: only the oldest `number` of dead letters")
	flags.BoolVar(&l.all, "all", false, "replay, purge: every dead letter, with no filter")
	flags.BoolVar(&l.detach, "detach", false, "replay: return once the dead letters are queued")
	flags.DurationVar(&l.timeout, "timeout", time.Minute, "replay: how long to wait for the workers")
	for _, name := range []string{"component", "reason", "from", "to", "data-dir"} {
		cmdline.RefuseRepeat(flags.Lookup(name))
	}
	return cmd
}

// checkArgs runs before flags are taken from the environment, so it sees what was typed.
func (l *deadLettersCommand) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) >= 2 && letterVerbs[args[1]] != nil:
	case len(args) >= 2 && letterVerbs[args[0]] != nil:
		return fmt.Errorf("the topology's name comes first: topo dead-letters %s %s", args[1], args[0])
	case len(args) >= 2:
		return fmt.Errorf("dead-letters cannot %.80q: it can list, show, replay or purge", args[1])
	default:
		return errors.New("dead-letters takes the name of a topology, and then list, show, replay or purge")
	}
	l.query.Topology, l.query.Ids = args[0], args[2:]

	flags := cmd.Flags()
	for _, flag := range slices.Sorted(maps.Keys(verbsOfFlag)) {
		if verbs := verbsOfFlag[flag]; flags.Changed(flag) && !slices.Contains(verbs, args[1]) {
			return fmt.Errorf("%s takes no --%s", args[1], flag)
		}
	}
	for _, flag := range []string{"component", "reason", "data-dir", "recover-from"} { // an unset shell variable must not mean "no filter"
		if flags.Changed(flag) && flags.Lookup(flag).Value.String() == "" {
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", flag)
		}
	}
	if l.nimbusTyped = flags.Changed("nimbus"); l.nimbusTyped && flags.Changed("data-dir") {
		return errors.New("--nimbus is for a cluster and --data-dir for a topology that runs standalone: give one of them")
	}
	return nil
}

func (l *deadLettersCommand) checkQuery(verb string) error {
	switch filtered := admin.Filters(&l.query); {
	case verb == "purge" && !filtered && !l.all:
		return errors.New("purge deletes dead letters permanently: choose them by id, --component, --reason, --from or --to, " +
			"or give --all")
	case slices.Contains(verbsOfFlag["all"], verb) && filtered && l.all:
		return errors.New("--all means every dead letter: leave out either it or the filters")
	case l.recoverFrom != "" && (l.dataDir == "" || l.nimbusTyped):
		return errors.New("--recover-from needs --data-dir: a cluster recovers the dead letters of its lost hosts by itself")
	case verb == "replay" && l.timeout <= 0:
		return errors.New("--timeout must be more than 0: --detach returns at once")
	}
	return admin.Check(&l.query)
}

func (l *deadLettersCommand) run(cmd *cobra.Command, args []string) (err error) {
	if l.dataDir != "" && !l.nimbusTyped {
		folder, err := findFolder(l.dataDir, args[0], l.recoverFrom)
		if err != nil {
			return err
		}
		l.store, l.idle = folder, folder.Idle()
	} else {
		if l.client, err = l.dial(); err != nil {
			return err
		}
		defer l.client.Close()
		l.store, l.idle = l.client.Letters(), l.client.Idle(args[0])
	}

	if err = admin.CheckIDs(cmd.Context(), l.store, &l.query); err == nil {
		err = letterVerbs[args[1]](l, cmd)
	}
	if errors.As(err, new(control.UnreachableError)) || errors.As(err, new(control.NotFoundError)) {
		return fmt.Errorf("%w\nFor a topology that runs standalone, name its data folder: by default, --data-dir ./topo-data", err)
	}
	return err
}

// findFolder returns the store of a topology that runs standalone, with the given topology.DataDir.
func findFolder(dataDir, name, recoverFrom string) (admin.Folder, error) {
	dir, err := filepath.Abs(filepath.Join(dataDir, name))
	if err == nil && recoverFrom == "" {
		_, err = os.ReadDir(dir)
	}
	switch given := filepath.Dir(dir); {
	case !errors.Is(err, fs.ErrNotExist):
	case filepath.Base(given) == name:
		err = fmt.Errorf("there is no folder %s: --data-dir is the folder above the topology's own, so try %s",
			dir, filepath.Dir(given))
	default:
		err = fmt.Errorf("there is no folder %s: either %s has stored nothing yet, or that is not its name or its "+
			"data folder, which by default is ./topo-data where it runs", dir, name)
	}
	if err != nil {
		return admin.Folder{}, err
	}
	return admin.OpenFolder(dir, recoverFrom)
}

func (l *deadLettersCommand) complete(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return slices.Sorted(maps.Keys(letterVerbs)), cobra.ShellCompDirectiveNoFileComp
	}
	return l.completeName(cmd, args, word)
}
