package main

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs"
)

// TestLoghub compares each line's level, time and message with the parse that Loghub's authors publish.
func TestLoghub(t *testing.T) {
	cfg, err := logs.Load("configs/loghub.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir := os.Getenv("LOGHUB_DIR")
	if dir == "" {
		t.Skip("set LOGHUB_DIR to a folder with Loghub's eight *_2k.log files and their _structured.csv")
	}
	// The tables' times are read by the standard library, from the columns Date and Time. HPC's are epochs.
	for system, layout := range map[string]string{
		"Android": "01-02 15:04:05", "Apache": time.ANSIC, "Hadoop": time.DateTime, "HDFS": "060102 150405", "HPC": "",
		"OpenStack": time.DateTime, "Spark": "06/01/02 15:04:05", "Zookeeper": time.DateTime,
	} {
		t.Run(system, func(t *testing.T) {
			source, err := cfg.Source(system)
			if err != nil {
				t.Fatal(err)
			}
			path := filepath.Join(dir, system+"_2k.log")
			rows, line := readTable(t, path+"_structured.csv"), 0
			column := func(name string) string {
				if i := slices.Index(rows[0], name); i >= 0 {
					return rows[line][i]
				}
				return "" // HPC has no level, and two systems no separate date
			}
			for r, err := range source.ParseFile(path) {
				line++
				if err != nil || line >= len(rows) {
					t.Fatalf("line %d: %v", line, err)
				}
				want := timeOf(t, layout, strings.TrimSpace(column("Date")+" "+column("Time")))
				if level, _ := r.Field("level"); level != column("Level") || !r.Time.Equal(want) || r.Message != column("Content") {
					t.Fatalf("line %d:\n got %s, %v, %q\nwant %s, %v, %q",
						line, level, r.Time, r.Message, column("Level"), want, column("Content"))
				}
			}
			if line != 2000 {
				t.Errorf("%d records, want 2000", line)
			}
		})
	}
}

func readTable(t *testing.T, path string) [][]string {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func timeOf(t *testing.T, layout, text string) time.Time {
	if seconds, err := strconv.ParseInt(text, 10, 64); layout == "" && err == nil {
		return time.Unix(seconds, 0)
	}
	parsed, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	if parsed.Year() == 0 {
		return parsed.AddDate(2017, 0, 0)
	}
	return parsed
}
