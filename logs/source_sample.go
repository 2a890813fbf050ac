package logs

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/spout/tail"
)

// ParseFile yields the records that the source would make of the lines of a file, parsed and cleaned, and keeps no
// position. The file is read in the source's encoding, and belongs to the group that matches its path, if one does. The
// ids are not those of a real run. A line that would be a dead letter yields an error with its number, and the lines
// after it follow.
func (s *Source) ParseFile(path string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := s.parseFile(path, yield); err != nil {
			yield(Record{}, err)
		}
	}
}

func (s *Source) parseFile(path string, yield func(Record, error) bool) error {
	stages, err := s.newStages()
	if err != nil {
		return err
	}
	stages.open = nil // a sample's lines are text already
	host, hostErr := os.Hostname()
	absolute, pathErr := filepath.Abs(path)
	info, statErr := os.Stat(path)
	if err := errors.Join(hostErr, pathErr, statErr); err != nil {
		return err
	}
	settings, err := s.sampleSettings()
	if err != nil {
		return err
	}
	pattern := settings.PatternOf(absolute)
	record, err := s.timedRecorder(settings, host, sampleRereader(settings.Config, path, info), nil)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	for line, err := range tail.Records(file, settings.Config) {
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		line.Origin, line.Path, line.Time = xxhash.Sum64String(absolute), absolute, info.ModTime().UTC()
		line.Pattern, line.Size = pattern, math.MaxInt64
		r := record(line)
		err = stages.apply(&r)
		switch {
		case errors.Is(err, errDropped):
			continue
		case err != nil && s.cleaning.masks:
			r, err = Record{}, fmt.Errorf("%s:%d: %w", path, line.Number, err)
		case err != nil:
			r, err = Record{}, fmt.Errorf("%s:%d: %w: %.100q", path, line.Number, err, line.Text)
		}
		if !yield(r, err) {
			break
		}
	}
	return nil
}

// sampleSettings returns how to read a file as a sample of the source's input, whatever kind that is.
func (s *Source) sampleSettings() (settings filesSettings, err error) {
	var enc encoding.Encoding
	switch in := s.input.(type) {
	case *filesInput:
		if len(in.groups) == 1 { // the paths do not matter, so their variables need not be set
			return filesSettings{Config: in.lines}, nil
		}
		return conf.Resolve(in.settings)
	case *httpInput:
		enc, settings.NewFramer = in.encoding, in.newFramer
	case *flumeInput:
		enc = in.events.encoding
	case *kafkaInput:
		enc = in.encoding
	}
	settings.MaxRecordBytes = tail.MaxRecordBytes
	settings.Encoding, err = htmlindex.Name(enc)
	return settings, err
}
