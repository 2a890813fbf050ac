package source

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/stage"
	"github.com/topo/topo/spout/tail"
)

// ParseFile implements logs.Source.ParseFile. It returns the error that ends the sequence.
func (s *Source) ParseFile(path string, yield func(record.Record, error) bool) error {
	stages, err := s.NewChain()
	if err != nil {
		return err
	}
	stages.open = nil // a sample's lines are text already
	absolute, pathErr := filepath.Abs(path)
	info, statErr := os.Stat(path)
	if err := errors.Join(pathErr, statErr); err != nil {
		return err
	}
	settings, err := s.sampleSettings()
	if err != nil {
		return err
	}
	pattern := settings.PatternOf(absolute)
	toRecord, err := s.TimedRecorder(settings, sampleRereader(settings.Config, path, info), nil)
	if err != nil {
		return err
	}
	for line, err := range tail.FileRecords(path, settings.Config) {
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		line.Origin, line.Path, line.Time = xxhash.Sum64String(absolute), absolute, info.ModTime().UTC()
		line.Pattern, line.Size = pattern, math.MaxInt64
		r := toRecord(line)
		err = stages.Apply(&r)
		switch {
		case errors.Is(err, stage.ErrDropped):
			continue
		case err != nil && s.Masks:
			r, err = record.Record{}, fmt.Errorf("%s:%d: %w", path, line.Number, err)
		case err != nil:
			r, err = record.Record{}, fmt.Errorf("%s:%d: %w: %.100q", path, line.Number, err, line.Text)
		}
		if !yield(r, err) {
			break
		}
	}
	return nil
}

// sampleSettings returns how to read a file as a sample of the source's input, whatever kind that is.
func (s *Source) sampleSettings() (settings FilesSettings, err error) {
	var enc encoding.Encoding
	switch in := s.Input.(type) {
	case *Files:
		if len(in.groups) == 1 { // the paths do not matter, so their variables need not be set
			return FilesSettings{Config: in.lines}, nil
		}
		return conf.Resolve(in.Settings)
	case *HTTP:
		enc, settings.NewFramer = in.encoding, in.newFramer
	case *Flume:
		enc = in.events.encoding
	case *Kafka:
		enc = in.encoding
	}
	settings.MaxRecordBytes = tail.MaxRecordBytes
	settings.Encoding, err = htmlindex.Name(enc)
	return settings, err
}
