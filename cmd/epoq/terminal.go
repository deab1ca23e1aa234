package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/width"
)

// textOutput returns where text for people goes: to standard error when standard output has JSON.
func (c *cli) textOutput() io.Writer {
	if c.json {
		return c.stderr
	}
	return c.stdout
}

// printable replaces control characters, so that untrusted text cannot send escape sequences to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// count spells a number of things, as in "1 error" and "2 errors".
func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprintf("%d %s", n, thing)
}

// printItem prints an indented line of a list, whose values may be untrusted text.
func printItem(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, "  "+asCell(fmt.Sprintf(format, args...)))
}

// asCell makes untrusted text one line, with no control characters.
func asCell(text string) string {
	return strings.TrimSpace(printable(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, text)))
}

// widestName is how much of a tenant's name for an instance a list shows.
const widestName = 40

// clipped keeps the end, at which long names tend to differ.
func clipped(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1-limit/3]) + "…" + string(runes[len(runes)-limit/3:])
	}
	return text
}

// printRows is printColumns with a dash for each empty cell.
func printRows(out io.Writer, indent string, rows [][]string) {
	for _, row := range rows {
		for n := range row {
			row[n] = cmp.Or(asCell(row[n]), "-")
		}
	}
	_ = printColumns(out, indent, rows) // as with the text around it, a failed write is not reported
}

// printColumns prints a table. Unlike text/tabwriter, it allows for characters
// that take two columns or none.
func printColumns(out io.Writer, indent string, rows [][]string) error {
	var widths []int
	for _, row := range rows {
		for n := range row {
			if n == len(widths) {
				widths = append(widths, 0)
			}
			row[n] = asCell(row[n])
			widths[n] = max(widths[n], columnsOf(row[n]))
		}
	}
	for _, row := range rows {
		line := indent
		for n, text := range row[:len(row)-1] {
			line += text + strings.Repeat(" ", widths[n]-columnsOf(text)+2)
		}
		if _, err := fmt.Fprintln(out, line+row[len(row)-1]); err != nil {
			return err
		}
	}
	return nil
}

func columnsOf(text string) (columns int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Join_Control):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// printJSON also escapes the control and bidirectional characters that JSON allows in
// strings, because tenants' text could use them to garble the terminal.
func printJSON[T any](out io.Writer, value T) error {
	var plain, escaped bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	_, err := escaped.WriteTo(out)
	return err
}
