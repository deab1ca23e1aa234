package bump

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	yamlv2 "gopkg.in/yaml.v2" // the one with which the bosh CLI reads
	"gopkg.in/yaml.v3"
)

// A source is a YAML file as it was written. Its edits replace single runs of bytes.
type source struct {
	path     string
	text     string // without a byte order mark
	encoding encoding.Encoding
	lines    []int // where each begins
	root     *yaml.Node
}

var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

func parseSource(path string, data []byte) (*source, error) {
	s := &source{path: path, encoding: unicode.UTF8, lines: []int{0}}
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		s.encoding = unicode.UTF8BOM
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		s.encoding = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		s.encoding = unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)
	}
	text, err := s.encoding.NewDecoder().Bytes(data)
	if err != nil {
		return nil, err
	}
	s.text = string(text)
	for _, found := range lineBreak.FindAllStringIndex(s.text, -1) {
		s.lines = append(s.lines, found[1])
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); s.root == nil; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			s.root = document.Content[0]
		}
	}
	return s, nil
}

// A scalar is one value in a source.
type scalar struct {
	*source
	node *yaml.Node
	// parent is the map or list that holds it, and key is nil in a list.
	parent, key *yaml.Node
}

func (s scalar) String() string { return s.path + ":" + strconv.Itoa(s.node.Line) }

// scalars returns the values, where they are written: those of an anchor once.
func (s *source) scalars(parent *yaml.Node) (all []scalar) {
	for n, node := range parent.Content {
		found := scalar{source: s, node: node, parent: parent}
		if parent.Kind == yaml.MappingNode {
			if n%2 == 0 {
				continue
			}
			found.key = parent.Content[n-1]
		}
		if node.Kind == yaml.ScalarNode {
			all = append(all, found)
		}
		all = append(all, s.scalars(node)...)
	}
	return all
}

// reads reports whether BOSH takes the scalar for a text. To it, 1.10 without quotes is 1.1.
func (s scalar) reads(text string) bool {
	if s.node.Value == text {
		return true
	}
	var number float64
	if s.node.Style != 0 || yamlv2.Unmarshal([]byte(s.node.Value), &number) != nil {
		return false
	}
	rendered, err := strconv.ParseFloat(text, 64)
	return err == nil && rendered == number
}

var variable = regexp.MustCompile(`\(\([^()]*\)\)`)

// mayFillTo reports whether the scalar has variables in it, with which it could become a text.
func (s scalar) mayFillTo(text string) bool {
	pieces := variable.Split(s.node.Value, -1)
	if len(pieces) == 1 || strings.Join(pieces, "") == "" {
		return false
	}
	return strings.HasPrefix(text, pieces[0]) && strings.HasSuffix(text, pieces[len(pieces)-1])
}

func (s *source) offsetOf(node *yaml.Node) int {
	offset := s.lines[node.Line-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[offset:])
		offset += size
	}
	return offset
}

var (
	anchorAndTag = regexp.MustCompile(`^(?:[&!]\S*\s+(?:#.*\s+)*)*`)
	doubleQuoted = regexp.MustCompile(`^"(?s:[^"\\]|\\.)*"`)
	singleQuoted = regexp.MustCompile(`^'(?:[^']|'')*'`)
	blockHeader  = regexp.MustCompile(`^[|>].*\s+`)

	errOverLines = errors.New("write the value on one line")
)

// span returns where a scalar's text lies, with its quotes, and without its anchor and tag.
func (s *source) span(node *yaml.Node) (start, end int, _ error) {
	start = s.offsetOf(node)
	start += len(anchorAndTag.FindString(s.text[start:]))
	switch {
	case node.Style&yaml.DoubleQuotedStyle != 0:
		return start, start + len(doubleQuoted.FindString(s.text[start:])), nil
	case node.Style&yaml.SingleQuotedStyle != 0:
		return start, start + len(singleQuoted.FindString(s.text[start:])), nil
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		start += len(blockHeader.FindString(s.text[start:]))
	}
	if !strings.HasPrefix(s.text[start:], node.Value) {
		return 0, 0, errOverLines
	}
	return start, start + len(node.Value), nil
}

// splice returns the file with a text in place of some bytes.
func (s *source) splice(start, end int, text string) ([]byte, error) {
	return s.encoding.NewEncoder().Bytes([]byte(s.text[:start] + text + s.text[end:]))
}

// replaced returns the file with another value for the scalar, in the same quotes. One that had none gets them if it needs them.
func (s scalar) replaced(value string) ([]byte, error) {
	start, end, err := s.span(s.node)
	if err != nil {
		return nil, err
	}
	switch {
	case s.node.Style&yaml.DoubleQuotedStyle != 0:
		value = strconv.Quote(value)
	case s.node.Style&yaml.SingleQuotedStyle != 0:
		value = "'" + strings.ReplaceAll(value, "'", "''") + "'"
	case s.node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0:
		value = s.asText(value)
	}
	return s.splice(start, end, value)
}

// asText spells a value so that YAML reads it as text, in the scalar's place or next to it.
func (s scalar) asText(value string) string {
	list := "- " + value
	if s.parent.Style&yaml.FlowStyle != 0 {
		list = "[" + value + "]"
	}
	var read []any
	if yamlv2.Unmarshal([]byte(list), &read) != nil || len(read) != 1 || read[0] != value {
		return strconv.Quote(value)
	}
	return value
}

// lineAround returns where the lines of a run of bytes begin, end, and are followed by the next.
func (s *source) lineAround(start, end int) (first, last, next int) {
	n, isFirst := slices.BinarySearch(s.lines, start)
	if !isFirst {
		n--
	}
	found := lineBreak.FindStringIndex(s.text[end:])
	if found == nil {
		return s.lines[n], len(s.text), len(s.text)
	}
	return s.lines[n], end + found[0], end + found[1]
}

// followedBy returns the file with one more key after the scalar's, in its map. The value is YAML.
func (s scalar) followedBy(key, value string) ([]byte, error) {
	start, end, err := s.span(s.node)
	if err != nil {
		return nil, err
	}
	if s.key == nil {
		return nil, fmt.Errorf("add %s by hand", key)
	}
	if s.key.Style&yaml.DoubleQuotedStyle != 0 {
		key = strconv.Quote(key)
	}
	if s.parent.Style&yaml.FlowStyle != 0 {
		return s.splice(end, end, ", "+key+": "+value)
	}
	newline := "\n"
	if found := lineBreak.FindString(s.text); found != "" {
		newline = found
	}
	_, last, _ := s.lineAround(start, end)
	return s.splice(last, last, newline+strings.Repeat(" ", s.key.Column-1)+key+": "+value)
}

var (
	restOfLine  = regexp.MustCompile(`^\s*,?\s*(#.*)?$`)
	nextInFlow  = regexp.MustCompile(`^\s*,[ \t]*`)
	commaBefore = regexp.MustCompile(`,\s*$`)
	nextInBlock = regexp.MustCompile(`^\s*`)
)

// withoutKey returns the file without the scalar and its key.
func (s scalar) withoutKey() ([]byte, error) {
	_, end, err := s.span(s.node)
	if err != nil {
		return nil, err
	}
	start := s.offsetOf(s.key)
	first, last, next := s.lineAround(start, end)
	switch {
	case strings.TrimSpace(s.text[first:start]) == "" && restOfLine.MatchString(s.text[end:last]):
		return s.withoutLines(first, next)
	case s.parent.Style&yaml.FlowStyle == 0: // it is the first of an item, whose dash stays
		return s.splice(start, end+len(nextInBlock.FindString(s.text[end:])), "")
	case nextInFlow.MatchString(s.text[end:]):
		return s.splice(start, end+len(nextInFlow.FindString(s.text[end:])), "")
	}
	return s.splice(start-len(commaBefore.FindString(s.text[first:start])), end, "")
}

// setsByOperation reports whether the scalar is the whole value of an operation on a key, in an ops file.
func (s scalar) setsByOperation(key string) bool {
	if s.key == nil || s.key.Value != "value" || !slices.Contains(s.root.Content, s.parent) {
		return false
	}
	return slices.ContainsFunc(s.scalars(s.parent), func(other scalar) bool {
		return other.key != nil && other.key.Value == "path" && strings.HasSuffix(strings.TrimSuffix(other.node.Value, "?"), "/"+key)
	})
}

// withoutOperation returns the ops file without the lines of the scalar's operation.
func (s scalar) withoutOperation() ([]byte, error) {
	values := s.scalars(s.parent)
	_, end, err := s.span(values[len(values)-1].node)
	if err != nil {
		return nil, err
	}
	dash := strings.LastIndexByte(s.text[:s.offsetOf(s.parent)], '-')
	if dash < 0 || s.root.Style&yaml.FlowStyle != 0 {
		return nil, errors.New("remove the operation by hand")
	}
	first, _, next := s.lineAround(dash, end)
	return s.withoutLines(first, next)
}

// commented matches a line's indentation, and its comment with the line break. No path, URL or checksum has a space before a #.
var commented = regexp.MustCompile(`(?m)^([ \t]*)(?:[^#\s].*?[ \t])?(#.*\n?)`)

// withoutLines returns the file with only the comments of some whole lines.
func (s *source) withoutLines(start, end int) ([]byte, error) {
	var comments strings.Builder
	for _, found := range commented.FindAllStringSubmatch(s.text[start:end], -1) {
		comments.WriteString(found[1] + found[2])
	}
	return s.splice(start, end, comments.String())
}
