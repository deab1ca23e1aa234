package record

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// shortestRedacted is the length from which a text that only may be a secret is taken out: an
// ordinary parameter, or one line of a key. Without the shorter ones, little would be left to read.
const shortestRedacted = 6

const (
	parameterLabel = "[parameter]"
	variableLabel  = "[secret]"
)

// A Redaction takes values out of what the director, an errand, another CI or a nested
// broker has written. The zero value takes out nothing.
type Redaction struct {
	labels map[string]string // what takes the place of each spelling
}

// Redact returns a text without the values of the instance's parameters, as git has them.
func (r *Record) Redact(text string) string {
	var redaction Redaction
	for _, v := range r.AllValues() {
		redaction.add(v.Parameters, parameterLabel, shortestRedacted)
	}
	return redaction.Apply(text)
}

// AddParameter adds the value of a secret parameter, however short it is.
func (r *Redaction) AddParameter(value any) { r.add(value, parameterLabel, 1) }

// AddPassword adds a password or a key among the director's variables, however short it is.
func (r *Redaction) AddPassword(value any) { r.add(value, variableLabel, 1) }

// AddVariable adds a value that counts only if it is not short, such as a variable of the director's, which may as well be a port or a zone.
func (r *Redaction) AddVariable(value any) { r.add(value, variableLabel, shortestRedacted) }

func (r *Redaction) add(value any, label string, shortest int) {
	switch v := value.(type) {
	case map[string]any:
		for _, item := range v {
			r.add(item, label, shortest)
		}
	case []any:
		for _, item := range v {
			r.add(item, label, shortest)
		}
	case json.Number:
		r.add(v.String(), label, shortest)
	case float64:
		r.add(strconv.FormatFloat(v, 'f', -1, 64), label, shortest)
	case string:
		if len(v) < shortest {
			return
		}
		if r.labels == nil {
			r.labels = map[string]string{}
		}
		for _, spelling := range spellings(v) {
			r.labels[spelling] = label
		}
	}
}

// spellings returns each way in which a message might quote a value, or a long part of it.
func spellings(value string) []string {
	unquoted := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	inJSON, _ := json.Marshal(value) // a string always encodes
	inGo := unquoted(strconv.Quote(value))
	whole := []string{
		value, inGo, unquoted(string(inJSON)),
		strings.NewReplacer("#{", `\#{`, "#$", `\#$`, "#@", `\#@`).Replace(inGo),     // Ruby
		strings.ReplaceAll(value, "'", "''"), strings.ReplaceAll(value, "'", `'\''`), // YAML, and a shell's trace
		url.QueryEscape(value), url.PathEscape(value), url.User(value).String(),
	}
	parts := inBase64(value)
	for line := range strings.Lines(value) {
		parts = append(parts, strings.TrimSpace(line))
	}
	return append(whole, slices.DeleteFunc(parts, func(part string) bool { return len(part) < shortestRedacted })...)
}

// inBase64 returns what a value adds to the encoding of a longer text, such as a login, wherever in it it starts.
func inBase64(value string) (encodings []string) {
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
		// The characters at both ends also have bits of the text around it.
		first, end := (offset*8+5)/6, (offset+len(value))*8/6
		encodings = append(encodings, encoded[first:max(first, end)])
	}
	return encodings
}

// Apply returns a text without the values. Those that overlap go together, so that
// one tenant's value cannot leave a part of another's standing.
func (r *Redaction) Apply(text string) string {
	type span struct {
		start, end int
		label      string
	}
	var spans []span
	for spelling, label := range r.labels {
		for from := 0; ; from++ {
			at := strings.Index(text[from:], spelling)
			if at < 0 {
				break
			}
			from += at
			spans = append(spans, span{from, from + len(spelling), label})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	var redacted strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			redacted.WriteString(text[done:s.start] + s.label)
		}
		done = max(done, s.end)
	}
	return redacted.String() + text[done:]
}

// Finds reports whether a text has one of the values, other than those that a known text has too.
func (r *Redaction) Finds(text, known string) bool {
	for spelling := range r.labels {
		if strings.Contains(text, spelling) && !strings.Contains(known, spelling) {
			return true
		}
	}
	return false
}

// LeftOut returns what stands for a text that could not be searched for secrets. where says who has the text.
func LeftOut(where string) string {
	return "[Left out: it may quote a secret, which CredHub did not rule out. " + where + "]"
}
