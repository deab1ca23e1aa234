package main

import (
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/cobra"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"gopkg.in/yaml.v3"
	"mvdan.cc/sh/v3/syntax"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/reference"
)

// The tests in this file read the manual. Those in guides_test.go run its commands.

var writeDocs = flag.Bool("write-docs", false, "write the generated parts of docs/")

const projectDir = "../.."

var project = os.DirFS(projectDir)

// A manualPage is what the tests need of a Markdown file.
type manualPage struct {
	links, anchors []string
	spans          []string // code within a line
	blocks         []codeBlock
}

type codeBlock struct{ language, text string }

func readPage(t *testing.T, name string) (p manualPage) {
	t.Helper()
	source, err := fs.ReadFile(project, name)
	mustSucceed(t, err)
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))
	mustSucceed(t, ast.Walk(markdown.Parser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			p.add(node, source)
		}
		return ast.WalkContinue, nil
	}))
	return p
}

func (p *manualPage) add(node ast.Node, source []byte) {
	switch node := node.(type) {
	case *ast.Link:
		p.links = append(p.links, string(node.Destination))
	case *ast.Image:
		p.links = append(p.links, string(node.Destination))
	case *ast.Heading:
		id, _ := node.AttributeString("id")
		p.anchors = append(p.anchors, string(id.([]byte)))
	case *ast.CodeSpan:
		p.spans = append(p.spans, string(node.FirstChild().(*ast.Text).Value(source)))
	case *ast.FencedCodeBlock:
		p.blocks = append(p.blocks, codeBlock{string(node.Language(source)), string(node.Lines().Value(source))})
	}
}

// code returns the blocks in one language.
func (p manualPage) code(language string) (texts []string) {
	for _, b := range p.blocks {
		if b.language == language {
			texts = append(texts, b.text)
		}
	}
	return texts
}

func readManual(t *testing.T) map[string]manualPage {
	pages := map[string]manualPage{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		names, err := fs.Glob(project, pattern)
		mustSucceed(t, err)
		for _, name := range names {
			pages[name] = readPage(t, name)
		}
	}
	return pages
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheGeneratedDocsAreCurrent(t *testing.T) {
	docs := filepath.Join(projectDir, "docs")
	files, err := reference.Files(os.DirFS(docs), (&cli{}).rootCommand())
	mustSucceed(t, err)
	for name, want := range files {
		file := filepath.Join(docs, name)
		if *writeDocs {
			mustSucceed(t, os.WriteFile(file, []byte(want), 0o644))
		}
		got, err := os.ReadFile(file)
		mustSucceed(t, err)
		if string(got) != want {
			t.Errorf("docs/%s is out of date: run `make docs`", name)
		}
	}
}

// checkLink says what is wrong with a link to a path from the top of the project.
func checkLink(pages map[string]manualPage, file, anchor string) (problem string) {
	if _, err := fs.Stat(project, file); err != nil {
		return "there is no " + file
	}
	if anchor != "" && !slices.Contains(pages[file].anchors, anchor) {
		return file + " has no heading " + anchor
	}
	return ""
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := readManual(t)
	for name, p := range pages {
		for _, link := range p.links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			if file == "" {
				file = path.Base(name)
			}
			if problem := checkLink(pages, path.Join(path.Dir(name), file), anchor); problem != "" {
				t.Errorf("%s: %s", name, problem)
			}
		}
	}
}

func TestTheMapHasEveryPage(t *testing.T) {
	pages := readManual(t)
	for name := range pages {
		link, inDocs := strings.CutPrefix(name, "docs/")
		if inDocs && link != "README.md" && !slices.Contains(pages["docs/README.md"].links, link) {
			t.Errorf("docs/README.md has no link to %s", link)
		}
	}
}

func TestCodeAndExamplesNameOnlyPagesThatExist(t *testing.T) {
	pages, mention := readManual(t), regexp.MustCompile(`\b(docs/[\w/-]+\.md)(?:#([\w-]+))?`)
	mustSucceed(t, fs.WalkDir(project, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !slices.Contains([]string{".go", ".yml", ".sh", ".html"}, path.Ext(name)) {
			return err
		}
		content, err := fs.ReadFile(project, name)
		for _, match := range mention.FindAllStringSubmatch(string(content), -1) {
			if problem := checkLink(pages, match[1], match[2]); problem != "" {
				t.Errorf("%s: %s", name, problem)
			}
		}
		return err
	}))
}

// commandLines returns the words of each simple command in a script. A word that is no plain text is empty.
func commandLines(script string) (lines [][]string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, isCall := node.(*syntax.CallExpr); isCall && len(call.Args) > 0 {
			var words []string
			for _, word := range call.Args {
				words = append(words, word.Lit())
			}
			lines = append(lines, words)
		}
		return true
	})
	return lines, nil
}

// misspelt returns the first word of a call of epoq that is no command, or no flag of its command.
func misspelt(root *cobra.Command, words []string) string {
	if words[0] != "epoq" {
		return ""
	}
	command, rest, _ := root.Find(words[1:]) // an unknown command is among the rest
	if command.HasSubCommands() && len(rest) > 0 && rest[0] != "COMMAND" {
		return rest[0]
	}
	for _, word := range rest {
		if name, isFlag := strings.CutPrefix(word, "--"); isFlag && name != "help" && command.Flag(name) == nil {
			return word
		}
	}
	return ""
}

func TestEveryCommandInTheManualExists(t *testing.T) {
	root := (&cli{}).rootCommand()
	root.InitDefaultCompletionCmd()
	for name, p := range readManual(t) {
		var lines [][]string
		for _, span := range p.spans {
			lines = append(lines, strings.Split(span, " "))
		}
		for _, script := range p.code("sh") {
			found, err := commandLines(script)
			if err != nil {
				t.Errorf("%s: %v", name, err)
			}
			lines = append(lines, found...)
		}
		for _, words := range lines {
			if word := misspelt(root, words); word != "" {
				t.Errorf("%s: `%s`: epoq has no %s", name, strings.Join(words, " "), word)
			}
		}
	}
}

// excerptSchema is one of the published schemas without its lists of required keys.
func excerptSchema(t *testing.T, name string) *jsonschema.Schema {
	published, err := fs.ReadFile(project, "docs/"+name+".schema.json")
	mustSucceed(t, err)
	required := regexp.MustCompile(`"required": \[[^\]]*\]`)
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(required.ReplaceAllString(string(published), `"required": []`)))
	mustSucceed(t, err)
	compiler := jsonschema.NewCompiler()
	mustSucceed(t, compiler.AddResource(name, document))
	schema, err := compiler.Compile(name)
	mustSucceed(t, err)
	return schema
}

// An example's first line says which file it is from.
func TestEveryExampleInTheManualHasKnownKeys(t *testing.T) {
	schemas := map[string]*jsonschema.Schema{
		"# epoq.yml": excerptSchema(t, "epoq"), "# services/": excerptSchema(t, "service"), "# coab-vars.yml": excerptSchema(t, "coab-vars"),
	}
	for name, p := range readManual(t) {
		for _, example := range p.code("json") {
			if !json.Valid([]byte(example)) {
				t.Errorf("%s: this is not JSON:\n%s", name, example)
			}
		}
		for _, example := range p.code("yaml") {
			var value any
			err := yaml.Unmarshal([]byte(example), &value)
			for firstLine, schema := range schemas {
				if err == nil && strings.HasPrefix(example, firstLine) {
					err = schema.Validate(value)
				}
			}
			if err != nil {
				t.Errorf("%s: %v\n%s", name, err, example)
			}
		}
	}
}
