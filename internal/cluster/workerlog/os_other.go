//go:build !linux

package workerlog

import (
	"errors"
	"os"
)

func executable() (string, error) { return os.Executable() }

func enlargePipe(*os.File) {}

func punch(*os.File, int64) error { return errors.ErrUnsupported }
