package main

import (
	"math"
	"testing"
)

func TestRoomForGarbage(t *testing.T) {
	t.Parallel()
	const mib, none = 1 << 20, math.MaxInt64
	for name, c := range map[string]struct {
		use     memoryUse
		doing   activity
		percent int
		limit   int64
	}{
		"before the first collection": {memoryUse{}, committing, 200, none},
		"a small fleet":               {memoryUse{16 * mib, 10 * mib}, committing, 200, none},
		"a large fleet":               {memoryUse{70*mib - 1, 30 * mib}, committing, 20, none},
		"only polled":                 {memoryUse{70*mib - 1, 30 * mib}, reading, 200, 158 * mib},
		"among the gaps of a rollout": {memoryUse{70*mib - 1, 90 * mib}, reading, 20, none},
		"in a rollout":                {memoryUse{128*mib - 1, 30 * mib}, rollingOut, 150, none},
		"a huge fleet in a rollout":   {memoryUse{280*mib - 1, 60 * mib}, rollingOut, 40, none},
		"a huge fleet":                {memoryUse{1000 * mib, 200 * mib}, committing, 14, none},
		"a huge fleet, only polled":   {memoryUse{1000 * mib, 200 * mib}, reading, 14, none},
	} {
		if percent, limit := c.use.pace(c.doing); percent != c.percent || limit != c.limit {
			t.Errorf("%s: GOGC is %d and the limit %d, not %d and %d", name, percent, limit, c.percent, c.limit)
		}
	}
}
