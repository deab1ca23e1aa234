// Package yamlfile reads YAML that people write by hand into Go structs, and
// says of each mistake in which file, on which line and under which key it is.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	maxBytes = 1 << 20
	// Aliases can make a small file unfold into a huge or endless value.
	maxNodes     = 200_000
	bytesPerNode = 64 // longer keys and values count as several nodes
	maxDepth     = 100
	maxMistakes  = 50
)

// A File is a decoded file. It remembers where each key stood, so that the
// caller's own checks can point there too.
type File struct {
	name    string
	expand  func(string) (string, error)
	lines   map[string]int
	nodes   int
	gaveUp  bool
	errs    []error
	numbers []Number
	empty   []string // the keys that have no value
}

// A Number is one that has gone into a field of the type any, with the text that it had.
type Number struct{ Key, Text string }

// Numbers returns them in the order of the file.
func (f *File) Numbers() []Number { return f.numbers }

// IsEmpty reports whether a key is in the file with no value, which decodes as if it were not.
func (f *File) IsEmpty(key string) bool { return slices.Contains(f.empty, key) }

// Decode fills the struct that into points to, by its fields' yaml tags.
//
// Fields may be strings, booleans, ints, durations, structs, pointers to these,
// slices, maps by string, Verbatim, and any, which takes JSON's types with json.Number.
// A single value in place of a struct fills the field that has the tag yamlfile:"alone".
// An unknown key is a mistake, except that top-level keys starting with "x-"
// are free to hold anchors. expand, if not nil, rewrites each scalar value.
// The error lists the mistakes found, one to a line, and quotes no value.
func Decode(name string, data []byte, into any, expand func(string) (string, error)) (*File, error) {
	f := &File{name: name, expand: expand, lines: map[string]int{}}
	root, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f.decode(root, reflect.ValueOf(into).Elem(), "", 0)
	return f, errors.Join(f.errs...)
}

// Errorf describes a mistake at a key such as "catalog.plans[1].name". For a
// key that is missing it gives the line of the nearest parent.
func (f *File) Errorf(key, format string, args ...any) error {
	where := f.name
	for k := key; k != ""; k = k[:max(strings.LastIndexAny(k, ".["), 0)] {
		if line, ok := f.lines[k]; ok {
			where = fmt.Sprintf("%s:%d", f.name, line)
			break
		}
	}
	if key != "" {
		where += ": " + key
	}
	return fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...))
}

func parse(data []byte) (*yaml.Node, error) {
	if len(data) > maxBytes {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, data)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d starts a second YAML document: remove the --- before it", document.Content[0].Line)
		default:
			root = document.Content[0]
		}
	}
}

var (
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t`)
	conflict      = regexp.MustCompile(`(?m)^<<<<<<< `)
	bareReference = regexp.MustCompile(`(?m)^[^#\n]*(\[|[\[{].*[ ,])\$\{`)
)

func syntaxError(err error, data []byte) error {
	text := cmp.Or(placed(data), strings.TrimPrefix(err.Error(), "yaml: "))
	switch anchor := unknownAnchor.FindStringSubmatch(text); {
	case anchor != nil: // the library quotes the name, which may be a password
		text = "a value starts with * and names no anchor above it; put it in quotes if it is text"
		if before, _, found := bytes.Cut(data, []byte("*"+anchor[1])); found {
			text = fmt.Sprintf("line %d: %s", bytes.Count(before, []byte("\n"))+1, text)
		}
	case strings.Contains(text, "UTF-"), strings.Contains(text, "control characters"):
		text += "; save the file as UTF-8"
	case conflict.Match(data):
		text += "; the file has a merge conflict"
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("```")):
		text += "; remove the ``` lines around it"
	case bytes.Contains(data, []byte(":\u00a0")), bytes.Contains(data, []byte("\n\u00a0")):
		text += "; replace the no-break spaces, which come with text from web pages, with plain ones"
	case tabIndent.Match(data):
		text += "; indent with spaces, not tabs"
	case bareReference.Match(data):
		text += `; inside { } and [ ], put "${NAME}" in quotes`
	default:
		text += "; check the indentation, and put text with special characters in quotes"
	}
	return fmt.Errorf("not valid YAML: %s", text)
}
