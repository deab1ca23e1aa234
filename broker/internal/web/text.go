package web

import (
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Parts defines the templates "state", a badge, and "prose", for text with commands between backquotes.
// A site may define its own "code", which shows one of those.
const Parts = `{{define "state"}}<span class="state {{tone (print .)}}">{{.}}</span>{{end}}` +
	`{{define "prose"}}{{range $n, $span := spans .}}{{if odd $n}}{{block "code" $span}}<code>{{.}}</code>{{end}}{{else}}{{$span}}{{end}}{{end}}{{end}}`

// Functions are for templates. None returns markup: html/template escapes all that they make.
func Functions() template.FuncMap {
	return template.FuncMap{
		"text":     visible,
		"short":    short,
		"spans":    func(text string) []string { return strings.Split(visible(text), "`") },
		"odd":      func(n int) bool { return n%2 == 1 },
		"sentence": sentence,
		"utc":      func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"tone":     tone,
		"bytes":    func(size int64) string { return humanize.Bytes(uint64(size)) },
	}
}

// visible spells out the characters that would hide, or turn round the text after
// them. The joiners stay, since Persian, Indic scripts and emoji are written with them.
func visible(text string) string {
	var shown strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		isLayout := r == '\n' || r == '\t'
		if isLayout || unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r) {
			shown.WriteRune(r)
		} else {
			fmt.Fprintf(&shown, "[%U]", r)
		}
	}
	return shown.String()
}

// short keeps one tenant's long name from filling a list. Such names tend to differ at the end.
func short(name string) string {
	const start, end = 40, 29
	if runes := []rune(name); len(runes) > start+1+end {
		name = string(runes[:start]) + "…" + string(runes[len(runes)-end:])
	}
	return visible(name)
}

// sentence makes one of an error's text.
func sentence(text string) string {
	runes := []rune(strings.TrimSuffix(text, ".") + ".")
	runes[0] = unicode.ToUpper(runes[0])
	return string(runes)
}

// tone returns the style for the state of an instance, operation, run, action or rollout.
func tone(state string) string {
	switch state {
	case "ready", "succeeded", "finished", "saved", "accepted", "healthy":
		return "good"
	case "creating", "updating", "deleting", "in progress", "pending", "running", "sent":
		return "busy"
	case "unknown", "unseen", "paused", "finished, some left behind", "all left behind":
		return "old"
	case "deleted", "cancelled", "aborted", "not watched":
		return "idle"
	}
	return "bad"
}
