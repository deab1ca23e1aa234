package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/epoq-broker/epoq/broker/internal/status"
)

// None of these returns markup: html/template escapes all that they make.
var functions = template.FuncMap{
	"text":       visible,
	"short":      short,
	"spans":      func(text string) []string { return strings.Split(visible(text), "`") },
	"odd":        func(n int) bool { return n%2 == 1 },
	"words":      func(text string) string { return strings.ReplaceAll(text, "-", " ") },
	"sentence":   sentence,
	"number":     number,
	"utc":        func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"tone":       tone,
	"steps":      excerptOf[status.RolloutStep],
	"rolloutBar": rolloutBar,
}

// visible marks the characters that would hide, or turn round the text after them.
func visible(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// short keeps one tenant's long name from filling a list.
func short(name string) string {
	if start := fmt.Sprintf("%.70s", name); start != name {
		name = start + "…"
	}
	return visible(name)
}

// sentence makes one of an error's text.
func sentence(text string) string {
	runes := []rune(strings.TrimSuffix(text, ".") + ".")
	runes[0] = unicode.ToUpper(runes[0])
	return string(runes)
}

func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

// tone returns the style for the state of an instance, operation, run or rollout.
func tone(state string) string {
	switch state {
	case "ready", "succeeded", "finished":
		return "good"
	case "creating", "updating", "deleting", "in progress", "pending", "running":
		return "busy"
	case "paused":
		return "old"
	case "deleted", "cancelled", "aborted":
		return "idle"
	}
	return "bad"
}

// A segment is part of a bar, in percent. Bars are SVG, since the content
// security policy allows no style attribute.
type segment struct {
	Tone     string
	X, Width float64
	count    int
}

func bar(whole int, parts ...segment) (drawn []segment) {
	const thinnest = 0.75 // one failure among thousands must show
	x := 0.0
	for _, part := range parts {
		if part.count > 0 {
			part.X, part.Width = x, max(float64(10_000*part.count/max(whole, 1))/100, thinnest)
			x, drawn = x+part.Width, append(drawn, part)
		}
	}
	return drawn
}

func rolloutBar(n status.RolloutCounts) []segment {
	return bar(n.Total, segment{Tone: "bad", count: n.Failed}, segment{Tone: "old", count: n.LeftBehind},
		segment{Tone: "good", count: n.Done}, segment{Tone: "idle", count: n.Skipped}, segment{Tone: "busy", count: n.InFlight})
}
