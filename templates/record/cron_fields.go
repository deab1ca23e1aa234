package record

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/robfig/cron/v3"
)

// cronFields say what each field takes, in their order.
var cronFields = []string{
	"the minute, which takes 0 to 59",
	"the hour, which takes 0 to 23",
	"the day of the month, which takes 1 to 31",
	"the month, which takes 1 to 12 or JAN to DEC",
	"the day of the week, which takes 0 to 7 or SUN to SAT, or SUN#1 for a month's first Sunday",
}

const (
	dayOfMonth = 2
	dayOfWeek  = 4
	// everyDay is the library's mark on a field of days that was written as *. With
	// it on either field a day must match both, and otherwise one is enough.
	everyDay = 1 << 63
)

var (
	errCronShape = errors.New(`must give a minute, an hour, a day of the month, a month and a day of the week, as in "CRON_TZ=Europe/Paris 0 2 * * SAT"`)

	weekdays = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	// longName finds a day or a month that is written out. The library takes three letters.
	longName   = regexp.MustCompile(`\b(?:sunday|monday|tuesday|wednesday|thursday|friday|saturday|january|february|march|april|june|july|august|september|october|november|december)\b`)
	nthWeekday = regexp.MustCompile(`^(\w+)#([1-5])$`)
	toSunday   = regexp.MustCompile(`^(\w+)-(7|0|sun)(?:/([1-9]\d?))?$`)
	fromSeven  = regexp.MustCompile(`^0?7(-|$)`)
)

// parseFields reads an expression without its zone. It adds to the library what crontab(5) has more, and DAY#N.
func parseFields(text string) (*cron.SpecSchedule, error) {
	text = longName.ReplaceAllStringFunc(strings.ToLower(text), func(name string) string { return name[:3] })
	fields := strings.Fields(text)
	if len(fields) != len(cronFields) {
		return parseInUTC(fields) // a word such as @daily
	}
	nth := nthWeekday.FindStringSubmatch(fields[dayOfWeek])
	if nth != nil {
		if fields[dayOfMonth] != "*" && fields[dayOfMonth] != "?" {
			return nil, errors.New("must have * as the day of the month, since the day of the week has a #")
		}
		week := int(nth[2][0] - '0')
		fields[dayOfMonth], fields[dayOfWeek] = fmt.Sprintf("%d-%d", 7*week-6, min(7*week, 31)), nth[1]
	}
	days := strings.Split(fields[dayOfWeek], ",")
	for n, item := range days {
		days[n] = withSundayAsZero(item)
	}
	fields[dayOfWeek] = strings.Join(days, ",")
	for n, field := range fields {
		alone := slices.Repeat([]string{"*"}, len(fields))
		alone[n] = field
		if _, err := parseInUTC(alone); err != nil {
			return nil, fmt.Errorf("has a mistake in %s; a range goes from low to high", cronFields[n])
		}
	}
	schedule, err := parseInUTC(fields)
	if err == nil && nth != nil {
		schedule.Dom |= everyDay
	}
	return schedule, err
}

func parseInUTC(fields []string) (*cron.SpecSchedule, error) {
	parsed, err := cron.ParseStandard("CRON_TZ=UTC " + strings.Join(fields, " "))
	schedule, fixed := parsed.(*cron.SpecSchedule) // replicas would not agree on the ticks of @every
	if err != nil || !fixed {
		return nil, errCronShape
	}
	return schedule, nil
}

// withSundayAsZero respells an item of the days of the week for the library, whose week ends with Saturday.
func withSundayAsZero(item string) string {
	span := toSunday.FindStringSubmatch(item)
	if span == nil {
		return fromSeven.ReplaceAllString(item, "0$1")
	}
	first, err := strconv.Atoi(span[1])
	if err != nil {
		first = slices.Index(weekdays, span[1])
	}
	onlySunday := first == 0 && span[2] != "7"
	if first < 0 || first > 7 || onlySunday {
		return item
	}
	step, err := strconv.Atoi(span[3])
	if err != nil { // there is none
		step = 1
	}
	var days []string
	for day := first; day <= 7; day += step {
		days = append(days, strconv.Itoa(day%7))
	}
	return strings.Join(days, ",")
}
