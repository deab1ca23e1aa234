package outbound

import (
	"fmt"
	"slices"
	"testing"
)

func TestOneChildsCallsLeaveRoomForItsSiblings(t *testing.T) {
	var c Calls
	var ends []func()
	var taken []int
	for child := range 3 {
		before := len(ends)
		for range 70 {
			if end, ok := c.Begin("parent", fmt.Sprint(child), 64); ok {
				ends = append(ends, end)
			}
		}
		taken = append(taken, len(ends)-before)
	}
	for _, end := range ends {
		end()
	}
	if !slices.Equal(taken, []int{64, 64, 0}) || len(c.open) > 0 {
		t.Errorf("the children had %v calls, and %v are left", taken, c.open)
	}
}
