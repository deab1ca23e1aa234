package lifecycle

import (
	"cmp"
	"math/big"
	"regexp"

	"github.com/dustin/go-humanize"

	"github.com/epoq-broker/epoq/templates/record"
)

var (
	// sizeText leaves out 1,5GB, whose comma has two meanings.
	sizeText  = regexp.MustCompile(`(?i)^(?:(\d+(?:\.\d+)? ?[kmgtpe])i?b?|\d+ ?b)$`)
	countText = regexp.MustCompile(`^(\d+)( ?(?:%|\pL+))$`)
)

// orderQuantities compares two sizes, two durations, or two whole numbers with the same unit.
func orderQuantities(a, b string) (comparison int, ordered bool) {
	if sizeText.MatchString(a) && sizeText.MatchString(b) {
		return orderSizes(a, b)
	}
	var x, y record.Duration
	if x.Set(a) == nil && y.Set(b) == nil {
		return cmp.Compare(x, y), true
	}
	first, second := countText.FindStringSubmatch(a), countText.FindStringSubmatch(b)
	if first == nil || second == nil || first[2] != second[2] {
		return 0, false
	}
	return compareDigits(first[1], second[1]), true
}

// orderSizes gives no order where it would depend on whether a GB has 1000 MB or 1024, which only the software knows.
func orderSizes(a, b string) (comparison int, ordered bool) {
	var sizes [4]*big.Int
	for n, text := range []string{a, b, inBinaryUnits(a), inBinaryUnits(b)} {
		var err error
		if sizes[n], err = humanize.ParseBigBytes(text); err != nil {
			return 0, false
		}
	}
	decimal, binary := sizes[0].Cmp(sizes[1]), sizes[2].Cmp(sizes[3])
	return cmp.Or(decimal, binary), decimal*binary >= 0
}

func inBinaryUnits(size string) string {
	if upToPrefix := sizeText.FindStringSubmatch(size)[1]; upToPrefix != "" {
		return upToPrefix + "iB"
	}
	return size
}
