package main

import (
	"context"
	"log/slog"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/nimbus"
	"github.com/topo/topo/supervisor"
)

func TestEmbeddersReadFieldsAndCommandsReadFlags(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	const free, page = "127.0.0.1:0", "localhost:0"
	dir := t.TempDir()
	for _, tc := range []struct {
		setting  advice.Setting
		embedded error
		args     string
	}{
		{advice.Listen, nimbus.Run(ctx, nimbus.Config{Dir: dir, Listen: "127.0.0.1:99999"}), "nimbus --listen 127.0.0.1:99999"},
		{advice.Certs, nimbus.Run(ctx, nimbus.Config{Dir: dir, Certs: dir}), "nimbus --certs " + dir},
		{advice.KeepBlobs, nimbus.Run(ctx, nimbus.Config{Dir: dir, KeepBlobs: -1}), "nimbus --keep-blobs -1s"},
		{
			advice.WebHosts,
			nimbus.Run(ctx, nimbus.Config{Dir: dir, Etcd: []string{free}, Listen: free, Web: page, WebHosts: []string{"*"}}),
			"nimbus --etcd " + free + " --listen " + free + " --web " + page + " --web-host *",
		},
		{advice.FailoverAfter, nimbus.Run(ctx, nimbus.Config{Dir: dir, FailoverAfter: 4}), "nimbus --failover-after 4ns"},
		{advice.Listen, nimbus.Run(ctx, nimbus.Config{Dir: dir, Listen: "7627"}), "nimbus --listen 7627"},
		{advice.Advertise, nimbus.Run(ctx, nimbus.Config{Dir: dir, Advertise: "http://localhost"}), "nimbus --advertise http://localhost"},
		{advice.Advertise, nimbus.Run(ctx, nimbus.Config{Dir: dir, Advertise: "0.0.0.0"}), "nimbus --advertise 0.0.0.0"},
		{advice.MemoryBytes, supervisor.Run(ctx, supervisor.Config{Dir: dir, MemoryBytes: 8}), "supervisor --memory 8"},
		{advice.Cores, supervisor.Run(ctx, supervisor.Config{Dir: dir, Cores: -1}), "supervisor --cores -1"},
		{advice.Checkpoints, supervisor.Run(ctx, supervisor.Config{Dir: dir, Checkpoints: "x"}), "supervisor --checkpoints x"},
	} {
		field, flag := tc.setting.Go, tc.setting.CLI
		if err := tc.embedded; err == nil || !strings.Contains(err.Error(), field) || strings.Contains(err.Error(), flag) {
			t.Errorf("Run returned %v, want an error that names %s", err, field)
		}
		root := new(cli).root()
		root.SilenceErrors, root.SilenceUsage = true, true
		root.SetArgs(append(strings.Fields(tc.args), "--dir", dir))
		if err := root.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), flag) || strings.Contains(err.Error(), "Config.") {
			t.Errorf("topo %s returned %v, want an error that names %s", tc.args, err, flag)
		}
	}
}

func TestSettingsExist(t *testing.T) {
	source, err := os.ReadFile("../../internal/rpc/advice/terms.go")
	settings := regexp.MustCompile(`Setting\{"--(.+)", "Config\.(.+)"`).FindAllStringSubmatch(string(source), -1)
	if len(settings) == 0 {
		t.Fatal("found no settings: ", err)
	}
	root := new(cli).root()
	for _, setting := range settings {
		flag, field, found := setting[1], setting[2], false
		for command, config := range map[string]reflect.Type{
			"nimbus": reflect.TypeFor[nimbus.Config](), "supervisor": reflect.TypeFor[supervisor.Config](),
		} {
			cmd, _, _ := root.Find([]string{command})
			_, hasField := config.FieldByName(field)
			found = found || hasField && cmd.Flag(flag) != nil
		}
		if !found {
			t.Errorf("no daemon has both %s and %s", field, flag)
		}
	}
}

func TestDaemonLogNamesFlags(t *testing.T) {
	var out strings.Builder
	log := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: nameFlagsInLog}))
	log.Warn("failed", "error", advice.Errorf("use %s", advice.AllowUsers), "detail", "a spout's Config.Listen")
	if want := `error="use --allow-user" detail="a spout's Config.Listen"`; !strings.Contains(out.String(), want) {
		t.Errorf("got %s, want %s", &out, want)
	}
}
