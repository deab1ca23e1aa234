package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	yamlv4 "go.yaml.in/yaml/v4"
	encodings "golang.org/x/text/encoding/unicode"
	yamlv2 "gopkg.in/yaml.v2"
	yamlv3 "gopkg.in/yaml.v3"
)

// Data is always read with yaml.v2, the bosh CLI's parser. yaml.v3 only tells
// where something was written and how it was quoted, and v4 where a syntax error is.

// decode reads the first document of a file as the bosh CLI does. shape says
// what the file should hold, for when it holds something else.
func decode(name string, data []byte, into any, shape string) (err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("%s: the YAML parser cannot read this file; %s", name, shape)
		}
	}()
	if aliasedSize(data) > maxExpanded {
		return tooLarge(name, "aliases")
	}
	if err := yamlv2.Unmarshal(data, into); err != nil {
		line, problem := explainYAML(err, toUTF8(data), shape)
		return fmt.Errorf("%s: %s", at(name, line), problem)
	}
	return nil
}

var (
	linePrefix    = regexp.MustCompile(`^line (\d+): `)
	conflictMark  = regexp.MustCompile(`(?m)^<<<<<<< `)
	noBreakSpace  = regexp.MustCompile(`(?m)^[ -]*([\w-]+:)?\x{a0}`) // where YAML needs a plain one
	anchorProblem = regexp.MustCompile(`^(?:unknown )?anchor '(.*)' `)
)

// explainYAML rewords a parser's error, leaving out any text of the file. The
// line is 0 when it is unknown. It matches the error's text, because the YAML
// libraries give neither the line nor the kind of a syntax error in any other way.
func explainYAML(err error, text []byte, shape string) (line int, problem string) {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	mismatch, wrongShape := errors.AsType[*yamlv2.TypeError](err)
	if wrongShape {
		message = mismatch.Errors[0]
	}
	if m := linePrefix.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = message[len(m[0]):]
	}
	lineOf := func(offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }

	anchor := anchorProblem.FindStringSubmatch(message)
	switch {
	case wrongShape:
		return line, "this is the wrong kind of value; " + shape
	case bytes.IndexByte(text, 0) >= 0:
		return lineOf(bytes.IndexByte(text, 0)), "found NUL bytes, as in UTF-16 without a byte order mark; save the file as UTF-8"
	case !utf8.Valid(text):
		return lineOf(bytes.IndexRune(text, utf8.RuneError)), "this is not UTF-8 text; save the file as UTF-8"
	case strings.HasPrefix(message, "control characters"):
		return lineOf(bytes.IndexFunc(text, isControl)), "found a control character; remove it, or escape it inside double quotes"
	case anchor != nil:
		return lineOf(bytes.Index(text, []byte("*"+anchor[1]))),
			"an alias (*name) needs a complete anchor (&name) earlier in the same file; add one, or quote a value that begins with *"
	case strings.HasPrefix(message, "invalid map key"):
		return firstLine(text, hasCollectionKey), "a map or a list is used as a key; quote the text, and write a variable as ((name)), not {{name}}"
	case strings.HasPrefix(message, "cannot decode"):
		return firstLine(text, contradictsTag), "a value does not fit its !!tag; remove the tag or correct the value"
	case conflictMark.Match(text):
		return lineOf(conflictMark.FindIndex(text)[0]), "not valid YAML: the file has a merge conflict; resolve it"
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return lineOf(bytes.IndexByte(text, '`')), "not valid YAML: remove the ``` lines around it"
	case noBreakSpace.Match(text):
		return lineOf(noBreakSpace.FindIndex(text)[0]), "not valid YAML: replace the no-break spaces, which come with text from web pages, with plain ones"
	case strings.Contains(message, "tab character"), strings.Contains(message, "cannot start any token"):
		return max(syntaxLine(text, line), 1), "not valid YAML: " + message + "; indent with spaces, not tabs, and quote a value that begins with @, % or `"
	}
	// The remaining messages are constants of the parser.
	return syntaxLine(text, line), "not valid YAML: " + message + "; check the indentation, brackets and quotes around there"
}

// syntaxLine returns the line to look at for a syntax error, or else reported. yaml.v2 counts
// some lines from 0, and names the end of the file for a quote that is never closed.
func syntaxLine(text []byte, reported int) int {
	var err error
	for decoder := yamlv4.NewDecoder(bytes.NewReader(text)); err == nil; {
		err = decoder.Decode(new(yamlv4.Node))
	}
	found, ok := errors.AsType[*yamlv4.LoadError](err)
	if !ok || found.Mark.Line == 0 {
		return reported
	}
	leftOpen := strings.Contains(found.Message, "found unexpected") || strings.Contains(found.Message, "expected ','")
	if leftOpen || strings.Contains(found.ContextMsg, "simple key") {
		return found.ContextMark.Line
	}
	return found.Mark.Line
}

func isControl(r rune) bool {
	return unicode.IsControl(r) && !strings.ContainsRune(whitespace, r)
}

func hasCollectionKey(n *yamlv3.Node) bool {
	for i := 0; n.Kind == yamlv3.MappingNode && i < len(n.Content); i += 2 {
		if target(n.Content[i]).Kind != yamlv3.ScalarNode {
			return true
		}
	}
	return false
}

func contradictsTag(n *yamlv3.Node) bool {
	return n.Kind == yamlv3.ScalarNode && n.Style&yamlv3.TaggedStyle != 0 && n.Decode(new(any)) != nil
}

// at formats a place in a file. Line 0 stands for the whole file.
func at(name string, line int) string {
	if line == 0 {
		return name
	}
	return name + ":" + strconv.Itoa(line)
}

// toUTF8 returns the text of a file without its byte order mark.
func toUTF8(data []byte) []byte {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		if text, err := encodings.UTF16(encodings.BigEndian, encodings.ExpectBOM).NewDecoder().Bytes(data); err == nil {
			return text
		}
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

// documents returns the root nodes of a file's documents, up to the first that
// cannot be parsed.
func documents(data []byte) (roots []*yamlv3.Node, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the parser gave up")
		}
	}()
	for decoder := yamlv3.NewDecoder(bytes.NewReader(data)); ; {
		var document yamlv3.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, err
		}
		roots = append(roots, document.Content...)
	}
}

// firstDocument returns the only document that the bosh CLI reads, or an empty
// node when there is none.
func firstDocument(data []byte) *yamlv3.Node {
	if roots, _ := documents(data); len(roots) > 0 {
		return roots[0]
	}
	return &yamlv3.Node{}
}

// nodes yields root and all beneath it in the order they were written. It does
// not follow aliases.
func nodes(root *yamlv3.Node) iter.Seq[*yamlv3.Node] {
	return func(yield func(*yamlv3.Node) bool) { visitNodes(root, yield) }
}

func visitNodes(n *yamlv3.Node, yield func(*yamlv3.Node) bool) bool {
	if !yield(n) {
		return false
	}
	for _, child := range n.Content {
		if !visitNodes(child, yield) {
			return false
		}
	}
	return true
}

// firstLine returns the line of the first node that matches, or 0.
func firstLine(data []byte, matches func(*yamlv3.Node) bool) int {
	for n := range nodes(firstDocument(data)) {
		if matches(n) {
			return n.Line
		}
	}
	return 0
}

// target returns the node that an alias stands for, and any other node itself.
func target(n *yamlv3.Node) *yamlv3.Node {
	if n.Kind == yamlv3.AliasNode {
		return n.Alias
	}
	return n
}

// isPlain reports whether n is a scalar without quotes or tag, whose type each
// parser guesses in its own way.
func isPlain(n *yamlv3.Node) bool {
	return n.Kind == yamlv3.ScalarNode && n.Style == 0
}

// maybeTyped matches all that yaml.v2 reads as a number, a boolean or null, and
// nothing that has any other meaning in YAML.
var maybeTyped = regexp.MustCompile(`^(?:[-+.\d][-+.\w]+|\d|[yYnNtTfFoO][a-zA-Z]{0,4}|~|)$`)

// plainValue returns what yaml.v2 makes of text when it is written without quotes.
func plainValue(text string) any {
	var list []any
	if !maybeTyped.MatchString(text) || yamlv2.Unmarshal([]byte("- "+text), &list) != nil {
		return text
	}
	return list[0]
}

// kindOf names the type of a decoded value, for messages that must not show it.
func kindOf(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case int, int64, uint64:
		return "an integer"
	case float64:
		return "a floating-point number"
	case []any:
		return "a list"
	case map[any]any:
		return "a map"
	}
	return "a timestamp"
}
