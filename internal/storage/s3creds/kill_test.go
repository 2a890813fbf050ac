package s3creds

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAHangingProcessIsNamedAndKilledWithItsChildren(t *testing.T) {
	home := t.TempDir()
	pipe := filepath.Join(home, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	// Only a grandchild has the pipe open. If it survives, it says so.
	write(t, home+"/hang", "sh -c 'echo started; sleep 20; echo survived' > "+pipe+" &\nwait\n")
	write(t, home+"/.aws/config", "[default]\ncredential_process = sh "+home+"/hang && true\n")
	provider := New(processIn(home, "", "AWS_EC2_METADATA_DISABLED=true", "PATH="+os.Getenv("PATH")), true)
	ctx, expire := context.WithCancelCause(t.Context())
	defer expire(nil)
	failed := make(chan error, 1)
	go func() {
		_, err := provider.find(ctx)
		failed <- err
	}()

	said, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer said.Close()
	if _, err := io.ReadFull(said, make([]byte, len("started\n"))); err != nil {
		t.Fatal(err)
	}
	const source = `the credential_process of the AWS profile "default"`
	if got := provider.WaitsFor(); got != source {
		t.Errorf("it waits for %q", got)
	}
	expire(errTimedOut)
	if err := <-failed; err == nil || !strings.HasPrefix(err.Error(), source+" timed out") || provider.WaitsFor() != "" {
		t.Errorf("got %v, and it waits for %q", err, provider.WaitsFor())
	}
	if rest, err := io.ReadAll(said); err != nil || len(rest) > 0 {
		t.Errorf("its grandchild said %q, %v", rest, err)
	}
}
