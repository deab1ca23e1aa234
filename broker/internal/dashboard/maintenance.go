package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// maintenance says when the operator's rollouts reach an instance.
type maintenance struct {
	// Planned is nil unless the instance waits in a rollout. Soon says that its turn can come at once.
	Planned *rollout.Outlook
	From    moment
	Soon    bool
	// Unknown says that the rollout's file cannot be read, which doctor reports.
	Unknown bool
	// Running says that the operator's deploy is under way, and Upgrading is the version of any upgrade that is.
	Running   bool
	Upgrading string

	// Window describes the tenant's own, and is empty if there is none. Opens is when the
	// window that applies next opens, and Open says that it is open now.
	Window string
	Opens  moment
	Open   bool
	// Form is nil if the service has no windows. Saved says that the visitor has just sent it.
	Form  *windowForm
	Saved bool
}

// maintenanceOf returns nil for an instance that no rollout deploys.
func maintenanceOf(x visit, t subject, actions *record.Actions) *maintenance {
	now, state := t.view.Now, t.State(t.view.Now)
	if t.Record.Hosted() || state == lifecycle.CreateFailed {
		return nil
	}
	m := &maintenance{}
	if state == lifecycle.Updating {
		m.Running = isMaintenance(describe.Operations(t.Instance, now)[0])
		if version := t.Record.Desired.Version; record.CompareVersions(version, t.Running(now).Version) > 0 {
			m.Upgrading = version
		}
	}
	window := t.window()
	if t.service.WindowBounds != nil {
		m.Window, m.Form = describeWindow(window), formFor(window, *t.service.WindowBounds)
		if sent := x.request.PostForm; sent.Get("do") == "window" {
			m.Form.weekly, m.Form.Refused = weeklyIn(sent), true
		}
	}
	zone := zoneOf(window)
	if opens, err := window.Opens(now); err == nil && window != (record.Window{}) {
		m.Opens, m.Open = moment{opens.In(zone)}, !opens.After(now)
	}
	if last := actions.Numbered(actions.Last()); last != nil {
		m.Saved = last.Extension == "" && last.User == x.UserID && now.Sub(last.At) < 30*time.Second
	}
	planned, err := rollout.OutlookFor(t.view, t.Instance, t.service)
	if planned != nil && planned.Version != "" && planned.Version == m.Upgrading {
		planned = nil // its tenant was first
	}
	m.Planned, m.Unknown = planned, err != nil
	if planned != nil {
		m.From, m.Soon = moment{m.Planned.From.In(zone)}, !m.Planned.From.After(now)
	}
	return m
}

// window returns the tenant's own. One that makes no sense, or that the service does not take, is as good as none.
func (t subject) window() record.Window {
	window, err := lifecycle.WindowOf(t.Running(t.view.Now).Parameters)
	if err != nil || t.service.WindowBounds == nil {
		return record.Window{}
	}
	return window
}

// A weekly is a window as the form has it. Day is "*", or as in cron.
type weekly struct{ Day, Hour, Length, Zone string }

// kept is the Day and the Hour of a schedule that the form cannot express.
const kept = "kept"

func weeklyIn(form url.Values) weekly {
	return weekly{form.Get("day"), form.Get("hour"), form.Get("length"), strings.TrimSpace(form.Get("zone"))}
}

var (
	weeklyCron = regexp.MustCompile(`^(?:CRON_TZ=(\S+) )?0 (1?\d|2[0-3]) \* \* (\*|MON|TUE|WED|THU|FRI|SAT|SUN)$`)
	cronZone   = regexp.MustCompile(`^(?:CRON_)?TZ=(\S+)`)
	zoneName   = regexp.MustCompile(`^[A-Za-z][\w/+-]{0,63}$`)
	days       = []option{
		{"MON", "Monday"}, {"TUE", "Tuesday"}, {"WED", "Wednesday"}, {"THU", "Thursday"}, {"FRI", "Friday"}, {"SAT", "Saturday"}, {"SUN", "Sunday"}, {"*", "Every day"},
	}
)

// weeklyOf reports whether the form can say what a window does.
func weeklyOf(w record.Window) (weekly, bool) {
	match := weeklyCron.FindStringSubmatch(w.Cron)
	if match == nil {
		return weekly{}, false
	}
	return weekly{match[3], match[2], time.Duration(w.Length).String(), cmp.Or(match[1], "UTC")}, true
}

func (w weekly) window() (record.Window, error) {
	if _, err := time.LoadLocation(w.Zone); err != nil || !zoneName.MatchString(w.Zone) || w.Zone == "Local" {
		return record.Window{}, lifecycle.Refuse(lifecycle.InvalidRequest, "The time zone %.64q is not known. Write one such as Europe/Paris, America/New_York or UTC.", w.Zone)
	}
	window := record.Window{Cron: fmt.Sprintf("CRON_TZ=%s 0 %s * * %s", w.Zone, w.Hour, w.Day)}
	if err := window.Length.Set(w.Length); err != nil || !weeklyCron.MatchString(window.Cron) {
		return record.Window{}, lifecycle.Refuse(lifecycle.InvalidRequest, "Choose a day, an hour and a length.")
	}
	return window, nil
}

// replacing returns the window that a form asks for in place of the present one, of which it may keep the schedule.
func (w weekly) replacing(present record.Window) (record.Window, error) {
	if same, ok := weeklyOf(present); ok && same == w {
		return present, nil
	}
	if w.Day != kept && w.Hour != kept {
		return w.window()
	}
	if present.Cron == "" {
		return present, lifecycle.ErrOutdatedForm
	}
	if w.Day != w.Hour || w.Zone != zoneOf(present).String() || present.Length.Set(w.Length) != nil {
		return present, lifecycle.Refuse(lifecycle.InvalidRequest, "To replace the schedule `%s` or its time zone, choose both a day and an hour.", present.Cron)
	}
	return present, nil
}

func zoneOf(w record.Window) *time.Location {
	if match := cronZone.FindStringSubmatch(w.Cron); match != nil {
		if zone, err := time.LoadLocation(match[1]); err == nil {
			return zone
		}
	}
	return time.UTC
}

// describeWindow is as in "Saturdays at 02:00 (Europe/Paris), for 4 hours", and empty for no window.
func describeWindow(window record.Window) string {
	length := spell(time.Duration(window.Length))
	switch w, ok := weeklyOf(window); {
	case window == record.Window{}:
		return ""
	case !ok:
		return fmt.Sprintf("By the schedule `%s`, for %s", window.Cron, length)
	case w.Day == "*":
		return fmt.Sprintf("Every day at %02s:00 (%s), for %s", w.Hour, w.Zone, length)
	default:
		day := days[slices.IndexFunc(days, func(day option) bool { return day.Value == w.Day })]
		return fmt.Sprintf("%ss at %02s:00 (%s), for %s", day.Text, w.Hour, w.Zone, length)
	}
}

func spell(d time.Duration) string {
	switch {
	case d == time.Hour:
		return "1 hour"
	case d%time.Hour == 0:
		return fmt.Sprintf("%d hours", d/time.Hour)
	}
	return fmt.Sprintf("%g minutes", d.Minutes())
}

type option struct{ Value, Text string }

// A windowForm offers the present window, and what the service's bounds allow.
type windowForm struct {
	weekly
	Days, Hours, Lengths []option
	// Refused says that it has what the visitor has just sent.
	Refused bool
}

func formFor(current record.Window, bounds service.WindowBounds) *windowForm {
	usual := max(4*time.Hour, bounds.MinLength)
	f := &windowForm{weekly: weekly{Day: "SUN", Hour: "2", Length: usual.String()}}
	lengths := []time.Duration{time.Hour, 2 * time.Hour, usual, 8 * time.Hour, 12 * time.Hour, 24 * time.Hour}
	if w, ok := weeklyOf(current); ok {
		f.weekly = w
	} else if current != (record.Window{}) {
		f.weekly = weekly{kept, kept, time.Duration(current.Length).String(), zoneOf(current).String()}
		f.Days, f.Hours = []option{{kept, "As it is"}}, []option{{kept, "As it is"}}
	}
	lengths = slices.DeleteFunc(lengths, func(length time.Duration) bool { return length < bounds.MinLength })
	if current.Length > 0 {
		lengths = append(lengths, time.Duration(current.Length))
	}
	slices.Sort(lengths)
	for _, length := range slices.Compact(lengths) {
		f.Lengths = append(f.Lengths, option{length.String(), spell(length)})
	}
	onlyDaily := bounds.Check(record.Window{Cron: "0 2 * * SUN", Length: record.Duration(usual)}) != nil
	if onlyDaily && current == (record.Window{}) {
		f.Day = "*"
	}
	for _, day := range days {
		if !onlyDaily || day.Value == "*" || day.Value == f.Day {
			f.Days = append(f.Days, day)
		}
	}
	for hour := range 24 {
		f.Hours = append(f.Hours, option{strconv.Itoa(hour), fmt.Sprintf("%02d:00", hour)})
	}
	return f
}
