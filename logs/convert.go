package logs

import (
	"unsafe"

	"github.com/topo/topo/logs/internal/record"
)

// Record must be defined in this package, because dead letters and checkpoints are matched by the names of their types.
// The internal packages cannot import this one, so they work on record.Record, which has the same layout. Go cannot
// convert between the two, since their Fields have different element types. The casts in this file copy nothing, and
// TestTheInternalRecordHasTheSameLayout keeps them sound.

// internal returns r as the internal packages see it.
func (r *Record) internal() *record.Record { return (*record.Record)(unsafe.Pointer(r)) }

// public is the inverse of internal.
func public(r *record.Record) *Record { return (*Record)(unsafe.Pointer(r)) }
