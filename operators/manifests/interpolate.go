package manifests

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cloudfoundry/bosh-cli/v7/director/template"
)

// declarationsKey is the manifest's list of variables for the director to generate.
const declarationsKey = "variables"

// These find what bosh-cli takes for a variable, in order to name it in messages.
var (
	placeholder      = regexp.MustCompile(`\(\( ?!?([\pL\w./-]+) ?\)\)`)
	wholePlaceholder = regexp.MustCompile(`^` + placeholder.String() + `$`)
)

// VariableError says that a supplied variable cannot be used where the manifest
// asks for it: it lacks a sub-key, or it is neither a string nor an integer and
// sits inside a longer string. It never holds the variable's value.
type VariableError struct {
	// Name is spelled as in the manifest, such as "parameters.size".
	Name string
	// Problem continues a sentence that begins with Name, such as "is not set".
	Problem string
}

func (e *VariableError) Error() string {
	return fmt.Sprintf("variable ((%s)) %s", e.Name, e.Problem)
}

// misuseError adds to a VariableError what only an operator can act on.
type misuseError struct {
	cause  *VariableError
	text   string // the string of the manifest that holds the variable
	advice string
}

func (e *misuseError) Error() string { return e.cause.Error() + "; " + e.advice }
func (e *misuseError) Unwrap() error { return e.cause }

// interpolate returns a copy of the manifest with its variables filled in.
//
// bosh-cli gets only the declarations and a list of the strings that hold
// variables. Given the whole manifest, it would write it out and parse it once
// more, and it would edit maps while ranging over them, which now and then
// expands a value twice.
func interpolate(manifest map[any]any, vars variables) (map[any]any, error) {
	texts := textsWithVariables(manifest)
	values, declarations, ok := evaluate(texts, manifest[declarationsKey], vars)
	if !ok {
		return nil, diagnose(texts, vars)
	}
	filled := make(map[string]any, len(texts))
	for i, text := range texts {
		filled[text] = values[i]
	}
	result, err := substituteMap(manifest, filled)
	if err != nil {
		return nil, err
	}
	if declarations != nil {
		result[declarationsKey] = declarations
	}
	return result, nil
}

// textsWithVariables returns the keys and strings of a value that may hold a variable, sorted.
func textsWithVariables(value any) []string {
	found := map[string]bool{}
	collectTexts(value, found)
	return slices.Sorted(maps.Keys(found))
}

func collectTexts(node any, found map[string]bool) {
	switch node := node.(type) {
	case string:
		if strings.Contains(node, "((") {
			found[node] = true
		}
	case []any:
		for _, item := range node {
			collectTexts(item, found)
		}
	case map[any]any:
		for key, value := range node {
			collectTexts(key, found)
			collectTexts(value, found)
		}
	}
}

// opFunc passes data into and out of bosh-cli without turning it into text.
type opFunc func(any) (any, error)

func (f opFunc) Apply(doc any) (any, error) { return f(doc) }

// evaluate has bosh-cli fill in texts and declarations, from which it drops the
// variables that are supplied. Its errors quote values, so only ok is returned.
func evaluate(texts []string, declarations any, vars variables) (values []any, remaining any, ok bool) {
	defer func() {
		if recover() != nil {
			ok = false
		}
	}()
	for _, text := range texts {
		values = append(values, text)
	}
	load := opFunc(func(any) (any, error) {
		fresh, err := substitute(declarations, nil)
		return map[any]any{"texts": values, declarationsKey: fresh}, err
	})
	keep := opFunc(func(doc any) (any, error) {
		result := doc.(map[any]any)
		values, remaining = result["texts"].([]any), result[declarationsKey]
		return nil, nil
	})
	_, err := template.NewTemplate(nil).Evaluate(vars, load, template.EvaluateOpts{PostVarSubstitutionOp: keep})
	return values, remaining, err == nil
}

// substitute copies node, replacing the strings that filled has a value for.
func substitute(node any, filled map[string]any) (any, error) {
	switch node := node.(type) {
	case string:
		if value, ok := filled[node]; ok {
			return value, nil
		}
	case []any:
		list := make([]any, len(node))
		for i, item := range node {
			var err error
			if list[i], err = substitute(item, filled); err != nil {
				return nil, err
			}
		}
		return list, nil
	case map[any]any:
		return substituteMap(node, filled)
	}
	return node, nil
}

func substituteMap(node map[any]any, filled map[string]any) (map[any]any, error) {
	result := make(map[any]any, len(node))
	renamed := map[string]any{}
	for _, entry := range entries(node) {
		value, err := substitute(entry.Value, filled)
		if err != nil {
			return nil, err
		}
		text, _ := entry.Key.(string)
		if _, ok := filled[text]; ok {
			renamed[text] = value
		} else {
			result[entry.Key] = value
		}
	}
	// As in the bosh CLI, a key from a variable wins over one that is written out.
	for _, text := range slices.Sorted(maps.Keys(renamed)) {
		switch key := filled[text].(type) {
		case []any, map[any]any:
			cause := &VariableError{placeholder.FindStringSubmatch(text)[1], "is " + kindOf(key) + ", which cannot be a key"}
			return nil, &misuseError{cause, text, "give it a string, or use it as a value"}
		default:
			result[key] = renamed[text]
		}
	}
	return result, nil
}

// diagnose finds out why evaluate failed, by trying one variable at a time.
func diagnose(texts []string, vars variables) error {
	for _, text := range texts {
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			name := match[1]
			root, _, _ := strings.Cut(name, ".")
			file, supplied := vars.files[root]
			if !supplied {
				continue
			}
			value, ok := vars.lookup(name)
			if !ok {
				advice := "set it in " + file + ", or correct the name"
				if file == instanceVars && root == "parameters" {
					advice = "send the parameter, or give it a default in the plan's schema"
				}
				return &misuseError{&VariableError{name, vars.whyUnset(name)}, text, advice}
			}
			if kind := kindOf(value); text != match[0] && kind != "a string" && kind != "an integer" {
				problem := "is " + kind + ", but only a string or an integer can be part of a longer string"
				return &misuseError{&VariableError{name, problem}, text, "change its value in " + file + ", or make the variable the whole value"}
			}
		}
	}
	return errors.New("the variables section cannot be used, once the ops files are applied; " +
		"make it a list of maps, each with a name of its own and a type, whose options do not refer back to it")
}

// lookup returns the value of ((name)), following its dots as bosh-cli does.
func (v variables) lookup(name string) (any, bool) {
	values, _, ok := evaluate([]string{"((" + name + "))"}, nil, v)
	if !ok {
		return nil, false
	}
	return values[0], true
}

// whyUnset explains a failed lookup by the longest part of name that is set.
func (v variables) whyUnset(name string) string {
	for dot := strings.LastIndexByte(name, '.'); dot > 0; dot = strings.LastIndexByte(name[:dot], '.') {
		if parent, ok := v.lookup(name[:dot]); ok {
			if _, isMap := parent.(map[any]any); isMap {
				break
			}
			return fmt.Sprintf("is not set: %s is %s, without such a key", name[:dot], kindOf(parent))
		}
	}
	return "is not set"
}
