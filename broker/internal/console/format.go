package console

import (
	"fmt"
	"html/template"
	"regexp"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/completion"
)

var command = regexp.MustCompile(`^(epoq|bosh|cf|credhub|git) `)

// None of these returns markup: html/template escapes all that they make.
var functions = template.FuncMap{
	"words":      func(text string) string { return strings.ReplaceAll(text, "-", " ") },
	"heading":    heading,
	"isCommand":  command.MatchString,
	"isGrave":    isGrave,
	"number":     number,
	"steps":      excerptOf[namedStep],
	"campaigns":  campaignsOf,
	"rolloutBar": rolloutBar,
}

func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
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

func rolloutBar(n rollout.Counts) []segment {
	return bar(n.Total, segment{Tone: "bad", count: n.Failed}, segment{Tone: "old", count: n.LeftBehind},
		segment{Tone: "good", count: n.Done}, segment{Tone: "idle", count: n.Skipped}, segment{Tone: "busy", count: n.InFlight})
}

// isGrave reports whether a kind of finding means that an instance does not serve, or has lost data.
func isGrave(kind assess.Kind) bool {
	return kind == assess.Unhealthy || kind == assess.HalfRestored || kind == assess.Kind(completion.MissingDeployment)
}

// heading spells a kind as words, as in "Retired plan".
func heading(kind assess.Kind) string {
	words := strings.ReplaceAll(string(kind), "-", " ")
	return strings.ToUpper(words[:1]) + words[1:]
}
