package diagnosis

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/topo/topo/internal/base/printable"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Name returns a cause's name for scripts and Prometheus, such as "slow_bolt".
func Name(c topov1.Cause) string { return strings.ToLower(strings.TrimPrefix(c.String(), "CAUSE_")) }

// StateName returns a health state's name for people, scripts and Prometheus, such as "degraded".
func StateName(s topov1.HealthState) string {
	if s == topov1.HealthState_HEALTH_STATE_UNSPECIFIED {
		return "unknown"
	}
	return strings.ToLower(strings.TrimPrefix(s.String(), "HEALTH_STATE_"))
}

// ReasonName returns a hold reason's name for scripts and Prometheus, such as "not_caught_up".
func ReasonName(r topov1.HoldReason) string {
	return strings.ToLower(strings.TrimPrefix(r.String(), "HOLD_REASON_"))
}

// Percent formats a share from 0 to 1. A share above zero is never shown as 0%.
func Percent(share float64) string {
	if share > 0 && share < 0.005 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*max(share, 0))
}

// Count formats an amount as a whole number or, below 10, with two significant digits.
func Count(n float64) string {
	if n < 10 {
		return strconv.FormatFloat(n, 'g', 2, 64)
	}
	return humanize.Commaf(math.Round(n))
}

// Seconds formats a duration in a suitable unit.
func Seconds(s float64) string {
	s = max(s, 0)
	switch {
	case s < 1e-6:
		return Count(s*1e9) + " ns"
	case s < 1e-3:
		return Count(s*1e6) + " µs"
	case s < 1:
		return Count(s*1e3) + " ms"
	case s < 120:
		return Count(s) + " s"
	case s < 2*3600:
		return Count(s/60) + " min"
	case s < 2*day:
		return Count(s/3600) + " h"
	case s < 2*365*day:
		return Count(s/day) + " days"
	}
	return Count(s/(365.25*day)) + " years"
}

type labelledCount struct {
	n     uint64
	label string
}

// listCounts formats the counts that are not zero, as in "3 late, 1 dropped".
func listCounts(counts ...labelledCount) string {
	var parts []string
	for _, c := range counts {
		if c.n > 0 {
			parts = append(parts, Count(float64(c.n))+" "+c.label)
		}
	}
	return strings.Join(parts, ", ")
}

// listFew lists the first few names, and counts the rest.
func listFew(names []string) string { return printable.List(names, 3) }
