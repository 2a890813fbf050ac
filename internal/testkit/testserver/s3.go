package testserver

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/topo/topo/internal/storage/s3"
	"github.com/topo/topo/internal/storage/sigv4"
)

const seaweedVersion = "4.18"

// A private S3 server has one bucket and one user.
const (
	S3Bucket    = "topo"
	S3AccessKey = "tester"
	S3SecretKey = "not-a-secret"
)

// StartS3 starts a private SeaweedFS. Its address is that of its S3 gateway.
func StartS3(t testing.TB) *Server {
	t.Helper()
	return startPrivate(t, s3Kind)
}

// s3Services are the servers within SeaweedFS, each of which has a port for HTTP and then one for gRPC.
var s3Services = []string{"s3", "master", "volume", "filer"}

var s3Kind = &kind{
	name:  "seaweedfs",
	ports: make([]int, 2*len(s3Services)),
	fetch: func(ctx context.Context) (string, error) { return fetchConda(ctx, "seaweedfs", seaweedVersion) },
	setUp: func(_ context.Context, in *instance) error {
		return writeFile(in.dir, "s3.json", fmt.Sprintf(`{"identities": [{"name": "tester", "actions": ["Admin"],
			"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, S3AccessKey, S3SecretKey))
	},
	command: func(in *instance) []string {
		argv := []string{
			filepath.Join(in.program, "bin", "weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
			"-s3", "-s3.config=s3.json", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0",
			"-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock", "-master.telemetry=false",
			"-master.electionTimeout=1s", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.preStopSeconds=0",
		}
		for i, service := range s3Services {
			argv = append(argv, "-"+service+".port="+strconv.Itoa(in.ports[2*i]),
				"-"+service+".port.grpc="+strconv.Itoa(in.ports[2*i+1]))
		}
		return argv
	},
	probe: probeS3,
}

// S3Client returns a client for a bucket of the private S3 server at addr.
func S3Client(addr, bucket string) *s3.Client {
	endpoint, _ := s3.ParseEndpoint("http://" + addr) // a server's address always parses
	return s3.NewClient(endpoint, "us-east-1", bucket, func(context.Context) (sigv4.Credentials, error) {
		return sigv4.Credentials{AccessKeyID: S3AccessKey, SecretAccessKey: S3SecretKey}, nil
	})
}

// probeS3 makes the bucket, and writes to it.
func probeS3(ctx context.Context, in *instance) error {
	client := S3Client(in.addr(), S3Bucket)
	_, _ = client.Do(ctx, s3.Request{Method: http.MethodPut}) // the bucket may exist already; the write shows whether it does
	data := make([]byte, 64<<10)                              // too large to be stored inline, so the write needs a volume
	_, err := client.Do(ctx, s3.Request{Method: http.MethodPut, Key: "probe", Body: data})
	return err
}
