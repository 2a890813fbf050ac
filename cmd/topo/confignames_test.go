package main

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/topo/topo/nimbus"
	"github.com/topo/topo/supervisor"
)

func TestEmbeddersReadFieldsAndCommandsReadFlags(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	const free, page = "127.0.0.1:0", "localhost:0"
	dir := t.TempDir()
	for _, tc := range []struct {
		field    string
		embedded error
		args     string
	}{
		{"Config.Listen", nimbus.Run(ctx, nimbus.Config{Dir: dir, Listen: "127.0.0.1:99999"}), "nimbus --listen 127.0.0.1:99999"},
		{"Config.Certs", nimbus.Run(ctx, nimbus.Config{Dir: dir, Certs: dir}), "nimbus --certs " + dir},
		{"Config.KeepBlobs", nimbus.Run(ctx, nimbus.Config{Dir: dir, KeepBlobs: -1}), "nimbus --keep-blobs -1s"},
		{
			"Config.WebHosts",
			nimbus.Run(ctx, nimbus.Config{Dir: dir, Etcd: []string{free}, Listen: free, Web: page, WebHosts: []string{"*"}}),
			"nimbus --etcd " + free + " --listen " + free + " --web " + page + " --web-host *",
		},
		{"Config.Cores", supervisor.Run(ctx, supervisor.Config{Dir: dir, Cores: -1}), "supervisor --cores -1"},
		{"Config.Checkpoints", supervisor.Run(ctx, supervisor.Config{Dir: dir, Checkpoints: "x"}), "supervisor --checkpoints x"},
	} {
		flag := configFlags[tc.field]
		if err := tc.embedded; err == nil || !strings.Contains(err.Error(), tc.field) || strings.Contains(err.Error(), flag) {
			t.Errorf("Run returned %v, want an error that names %s", err, tc.field)
		}
		root := new(cli).root()
		root.SilenceErrors, root.SilenceUsage = true, true
		root.SetArgs(append(strings.Fields(tc.args), "--dir", dir))
		if err := root.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), flag) || strings.Contains(err.Error(), "Config.") {
			t.Errorf("topo %s returned %v, want an error that names %s", tc.args, err, flag)
		}
	}
}

func TestConfigFlagsExist(t *testing.T) {
	var c cli
	root := c.root()
	for field, flag := range configFlags {
		found := false
		for command, config := range map[string]reflect.Type{
			"nimbus": reflect.TypeFor[nimbus.Config](), "supervisor": reflect.TypeFor[supervisor.Config](),
		} {
			cmd, _, _ := root.Find([]string{command})
			_, hasField := config.FieldByName(strings.TrimPrefix(field, "Config."))
			found = found || hasField && cmd.Flag(strings.TrimPrefix(flag, "--")) != nil
		}
		if !found {
			t.Errorf("no daemon has both %s and %s", field, flag)
		}
	}
}

func TestFlagNamesLeaveTheUsersTextAlone(t *testing.T) {
	for _, tc := range []struct{ text, arg, want string }{
		{"lock /data/Config.Dir: choose another Config.Dir", "/data/Config.Dir", "lock /data/Config.Dir: choose another --dir"},
		{"Config.Certs: open Config.Dir/ca.pem", "Config.Dir", "--certs: open Config.Dir/ca.pem"},
		{`Config.WebHosts "a Config.Web b": give a name`, "", `--web-host "a Config.Web b": give a name`},
		{"Config.EnvDir: stat /my Config.Dir: no such file", "/my Config.Dir", "--env-dir: stat /my Config.Dir: no such file"},
		{"mkdir Config.Dir: not a directory", "--dir=Config.Dir", "mkdir Config.Dir: not a directory"},
		{"find a name (give one with Config.Advertise): no", "", "find a name (give one with --advertise): no"},
	} {
		if got := withFlagNames(tc.text, []string{tc.arg}); got != tc.want {
			t.Errorf("got %s, want %s", got, tc.want)
		}
	}
}

func TestDaemonLogNamesFlags(t *testing.T) {
	var out strings.Builder
	log := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: nameFlagsInLog}))
	log.Warn("use Config.WorkerUsers", "error", errors.New("use Config.AllowUsers"), "detail", "a spout's Config.Listen")
	if want := `msg="use --worker-user" error="use --allow-user" detail="a spout's Config.Listen"`; !strings.Contains(out.String(), want) {
		t.Errorf("got %s, want %s", &out, want)
	}
}
