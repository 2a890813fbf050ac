package logs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// Both benchmarks measure the whole process, so run each alone:
//
//	taskset -c 0 go test ./logs -run '^$' -bench 'TailAndParse/lines' -benchtime 5000000x
//	go test ./logs -run '^$' -bench IdleFiles -benchtime 60x

// BenchmarkTailAndParse reads a file through the engine and the log4j format, with acks and saved positions.
func BenchmarkTailAndParse(b *testing.B) {
	for _, c := range [][2]string{
		{"lines", ""}, {"java", "multiline: java"}, {"pattern", `multiline: {start: '^\d{4}-'}`}, {"gbk", "encoding: gbk"},
	} {
		b.Run(c[0], func(b *testing.B) {
			dir := b.TempDir()
			writeLog4j(b, filepath.Join(dir, "app.log"), b.N)
			b.ReportAllocs()
			b.ResetTimer()
			before, _ := usage(b)
			follow(b, dir, c[1], b.N, func() {
				b.StopTimer()
				after, peak := usage(b)
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "lines/s")
				b.ReportMetric(float64(b.N)/(after-before).Seconds(), "lines/cpu-s")
				b.ReportMetric(peak, "peak-MB")
			})
		})
	}
}

// BenchmarkIdleFiles follows 1,000 files that have been read, for a second an iteration.
func BenchmarkIdleFiles(b *testing.B) {
	const files = 1000
	dir := b.TempDir()
	for i := range files {
		writeLog4j(b, filepath.Join(dir, fmt.Sprintf("app%d.log", i)), 1)
	}
	follow(b, dir, "", files, func() {
		before, _ := usage(b)
		for b.Loop() {
			time.Sleep(time.Second)
		}
		after, peak := usage(b)
		b.ReportMetric(100*(after-before).Seconds()/b.Elapsed().Seconds(), "%core")
		b.ReportMetric(peak, "peak-MB")
	})
}

// writeLog4j writes lines of about 130 bytes, a thousand to each second.
func writeLog4j(b *testing.B, path string, lines int) {
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	w := bufio.NewWriter(file)
	for i := range lines {
		fmt.Fprintf(w, "%s [com.example.shop.LoginController]-[INFO] 用户登陆入参：userId = %d, channel = web, attempt = %d\n",
			time.UnixMilli(1.7e12+int64(i)).UTC().Format("2006-01-02 15:04:05,000"), i, i%5)
	}
	if err := errors.Join(w.Flush(), file.Sync(), file.Close()); err != nil {
		b.Fatal(err)
	}
}

// follow runs a source over a folder, and calls then while it still runs, once it has parsed so many records.
func follow(b *testing.B, dir, settings string, records int, then func()) {
	cfg, err := parseConfig("f", []byte(filesConfig(fmt.Sprintf(`paths: "%s/*.log", wait: 100ms, %s`, dir, settings),
		`system: shop, format: log4j, pattern: '%d [%c]-[%p] %m%n'`)))
	if err != nil {
		b.Fatal(err)
	}
	source, parsed, ended := cfg.Sources[0], make(chan struct{}), make(chan error)
	t := topology.New("t", topology.DataDir(b.TempDir()))
	topology.AddBolt(t, "count", source.Group(source.Parse(t, source.Group(source.Read(t)))),
		bolt.Sink(func(*topology.Context, Record) error {
			records--
			if records == 0 {
				close(parsed)
			}
			return nil
		}))
	ctx, cancel := context.WithCancel(b.Context())
	go func() { ended <- topology.Run(ctx, t) }()
	select {
	case <-parsed:
		then()
	case <-time.After(10 * time.Minute):
		b.Error("some records were not parsed")
	}
	cancel()
	if err := <-ended; err != nil {
		b.Fatal(err)
	}
}

// usage returns the process's CPU time so far, and its peak resident memory in megabytes.
func usage(b *testing.B) (cpu time.Duration, peak float64) {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		b.Fatal(err)
	}
	peak = float64(u.Maxrss) / 1e6
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), peak
}
