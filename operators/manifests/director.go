package manifests

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	yamlv2 "gopkg.in/yaml.v2"
	yamlv3 "gopkg.in/yaml.v3"
)

const renderedName = "rendered manifest"

// ForDirector returns a rendered manifest such that the director's YAML parser,
// Ruby's Psych, reads every string, key and number as the bosh CLI meant it. It
// quotes the plain strings that Psych would read as something else or crash on
// (1,000 and :sym, yEs, 0x_, times) and respells the floats that Psych would read
// as strings (1e+06). All other bytes stay as they are, so a manifest that needs
// none of this comes back unchanged.
//
// yaml.v2 reads the result as the same data as before. So does yaml.v3, for any
// output of Render.
func ForDirector(manifest []byte) ([]byte, error) {
	text := toUTF8(manifest)
	roots, err := documents(text)
	if len(roots) == 0 {
		if err != nil {
			line, problem := explainYAML(err, text, manifestShape)
			return nil, fmt.Errorf("%s: %s", at(renderedName, line), problem)
		}
		return manifest, nil
	}

	var out []byte
	copied, position := 0, cursor{text: text, line: 1, column: 1}
	for n := range nodes(roots[0]) {
		if !isPlain(n) {
			continue
		}
		respell := respelling(n.Value)
		if respell == nil {
			continue
		}
		start, end, ok := position.find(n)
		if !ok || start < copied {
			return nil, fmt.Errorf("%s: the director would misread a value here; put it in quotes, or spell it as a decimal number", at(renderedName, n.Line))
		}
		out = append(append(out, text[copied:start]...), respell(string(text[start:end]))...)
		copied = end
	}
	if out == nil {
		return manifest, nil
	}
	out = append(out, text[copied:]...)
	if !sameData(manifest, out) {
		return nil, fmt.Errorf("%s: it cannot be quoted for the director without changing its meaning; pass it through `bosh interpolate` first", renderedName)
	}
	return out, nil
}

// These match the spellings that mean the same number to both parsers.
var (
	sharedInteger = anyOf(`[-+]?(?:0[0-7]*|[1-9]\d*|0x[[:xdigit:]]+)`)
	sharedFloat   = anyOf(`[-+]?\d+\.\d+(?:[eE][-+]\d+)?`)
)

// respelling returns a function that rewrites the source of a plain scalar, or
// nil when Psych reads the scalar as yaml.v2 does.
func respelling(scalar string) func(source string) string {
	spelling := scalar
	switch value := plainValue(scalar).(type) {
	case string:
		// Psych looks for its booleans in each line of a very short string.
		if rubyTyped.MatchString(scalar) || strings.Contains(scalar, "\n") && utf8.RuneCountInString(scalar) <= 5 {
			// Single quotes fold long lines just as plain text does.
			return func(source string) string { return "'" + strings.ReplaceAll(source, "'", "''") + "'" }
		}
	case bool:
		if len(scalar) == 1 { // y and n
			spelling = strconv.FormatBool(value)
		}
	case int, int64, uint64:
		if !sharedInteger.MatchString(scalar) {
			spelling = fmt.Sprint(value)
		}
	case float64:
		if !sharedFloat.MatchString(scalar) && !math.IsInf(value, 0) && !math.IsNaN(value) {
			spelling = floatWithPoint(value)
		}
	}
	if spelling == scalar {
		return nil
	}
	return func(string) string { return spelling }
}

// floatWithPoint spells a float with the decimal point that Psych requires.
func floatWithPoint(value float64) string {
	text := strconv.FormatFloat(value, 'g', -1, 64)
	if strings.Contains(text, ".") {
		return text
	}
	if digits, exponent, ok := strings.Cut(text, "e"); ok {
		return digits + ".0e" + exponent
	}
	return text + ".0"
}

// sameData reports whether yaml.v2 reads both manifests as the same data.
func sameData(a, b []byte) bool {
	var canonical [2][]byte
	for i, text := range [][]byte{a, b} {
		var doc any
		err := decode(renderedName, text, &doc, manifestShape)
		if err == nil {
			canonical[i], err = yamlv2.Marshal(ordered(doc))
		}
		if err != nil {
			return false
		}
	}
	return bytes.Equal(canonical[0], canonical[1])
}

const (
	lineBreaks = "\n\r\u0085\u2028\u2029"
	whitespace = " \t" + lineBreaks
)

// cursor turns the parser's lines and columns into offsets. It only moves forward.
type cursor struct {
	text                 []byte
	offset, line, column int
}

func (c *cursor) isBefore(n *yamlv3.Node) bool {
	return c.line < n.Line || c.line == n.Line && c.column < n.Column
}

// find returns where the text of a plain scalar starts and ends.
func (c *cursor) find(n *yamlv3.Node) (start, end int, ok bool) {
	for c.offset < len(c.text) && c.isBefore(n) {
		r, size := utf8.DecodeRune(c.text[c.offset:])
		c.offset += size
		c.column++
		if strings.ContainsRune(lineBreaks, r) && (r != '\r' || !bytes.HasPrefix(c.text[c.offset:], []byte("\n"))) {
			c.line, c.column = c.line+1, 1
		}
	}
	rest := c.text[c.offset:]
	if n.Anchor != "" {
		rest = bytes.TrimLeft(bytes.TrimPrefix(rest, []byte("&"+n.Anchor)), whitespace)
	}
	start = len(c.text) - len(rest)
	// A long scalar is folded, so only its words are found in the source as they are.
	for _, word := range strings.FieldsFunc(n.Value, func(r rune) bool { return strings.ContainsRune(whitespace, r) }) {
		rest, ok = bytes.CutPrefix(bytes.TrimLeft(rest, whitespace), []byte(word))
		if !ok {
			break
		}
	}
	return start, len(c.text) - len(rest), ok
}
