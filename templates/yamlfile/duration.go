package yamlfile

import (
	"errors"
	"time"

	"github.com/xhit/go-str2duration/v2"
)

const durationForm = "duration with its unit, such as 30s, 45m, 12h, 7d or 2w"

// ParseDuration is time.ParseDuration with days of 24 hours, and weeks. Its error quotes nothing.
func ParseDuration(text string) (time.Duration, error) {
	duration, err := str2duration.ParseDuration(text)
	if err != nil {
		return 0, errors.New("must be a " + durationForm)
	}
	return duration, nil
}

// Seconds are a whole number, which a file may also give as a duration.
type Seconds int
