package manifests

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cppforlife/go-patch/patch"
)

// operation is one entry of an ops file.
type operation struct {
	patch.Op
	definition patch.OpDefinition
}

func readOps(name string, data []byte) ([]operation, error) {
	var definitions []patch.OpDefinition
	err := decode(name, data, &definitions, `an ops file is a list, so write each operation as "- type: ..." with its path and value`)
	if err != nil {
		return nil, err
	}
	ops := make([]operation, len(definitions))
	for i, definition := range definitions {
		definition.Error = nil // the bosh CLI ignores it too, and it would hide the error's type
		built, err := patch.NewOpsFromDefinitions([]patch.OpDefinition{definition})
		if err != nil {
			return nil, opError(name, data, i, definition, explainDefinition(definition))
		}
		ops[i] = operation{built[0], definition}
	}
	return ops, nil
}

// applyOps applies an ops file to doc, which it may modify.
func applyOps(name string, data []byte, doc any) (any, error) {
	ops, err := readOps(name, data)
	if err != nil {
		return nil, err
	}
	for i, op := range ops {
		if doc, err = op.apply(doc); err != nil {
			return nil, opError(name, data, i, op.definition, op.explain(err))
		}
	}
	return doc, nil
}

func (op operation) apply(doc any) (result any, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("go-patch panicked")
		}
	}()
	return op.Apply(doc)
}

// opError numbers operations from 1, as a reader counts them.
func opError(name string, data []byte, index int, definition patch.OpDefinition, problem string) error {
	line, path := 0, ""
	if list := firstDocument(data).Content; index < len(list) {
		line = list[index].Line
	}
	if definition.Path != nil {
		path = fmt.Sprintf(" (path %q)", *definition.Path)
	}
	return fmt.Errorf("%s: operation %d%s: %s", at(name, line), index+1, path, problem)
}

// explainDefinition says why go-patch refused to build an operation.
func explainDefinition(d patch.OpDefinition) string {
	switch {
	case d.Type != "replace" && d.Type != "remove" && d.Type != "test":
		return "the type is missing or unknown; set type to replace, remove or test"
	case d.Path == nil:
		return "it has no path; add one, such as /instance_groups/name=redis/instances"
	case d.Type == "replace" && d.Value == nil:
		return "replace needs a value that is not null; add one, or use type: remove"
	case d.Type == "remove" && d.Value != nil:
		return "remove takes no value; delete the value, or use type: replace"
	case d.Type == "test" && d.Value == nil && d.Absent == nil:
		return "test has nothing to check; add a value or absent: true"
	case !strings.HasPrefix(*d.Path, "/"):
		return "the path does not begin with /; add it"
	}
	return "a colon may only add :prev, :next, :before or :after to a list item; write ~7 for a colon in a name"
}

// explain says why an operation failed. It shows nothing but the path.
func (op operation) explain(err error) string {
	if strings.Contains(*op.definition.Path, "((") {
		return "operations run before variables are filled in, so a path cannot use one; write the name out"
	}
	if e, ok := errors.AsType[patch.OpMissingMapKeyErr](err); ok {
		return fmt.Sprintf("the manifest has no %s; correct the path, or write %s? if the key may be absent", e.Path, e.Key)
	}
	if e, ok := errors.AsType[patch.OpMissingIndexErr](err); ok {
		return fmt.Sprintf("the manifest has no %s, in a list of length %d; count from 0, or append with /-", e.Path, len(e.Obj))
	}
	if e, ok := errors.AsType[patch.OpMultipleMatchingIndexErr](err); ok {
		if len(e.Idxs) == 0 {
			return fmt.Sprintf("no item matches %s; correct the name, or put ? after it if the item may be absent", e.Path)
		}
		return fmt.Sprintf("%d items match %s; make them differ, or pick one by its index", len(e.Idxs), e.Path)
	}
	if e, ok := errors.AsType[patch.OpMismatchTypeErr](err); ok {
		if text, _ := e.Obj.(string); wholePlaceholder.MatchString(text) {
			return fmt.Sprintf("%s lies inside a variable, and operations run before variables are filled in; replace the whole value", e.Path)
		}
		wanted := strings.Replace(e.Type_, "an array", "a list", 1)
		return fmt.Sprintf("%s needs its parent to be %s, but that is %s; correct the path", e.Path, wanted, kindOf(e.Obj))
	}
	if _, ok := op.Op.(patch.TestOp); ok {
		return "the manifest does not pass this test; change the manifest or the test"
	}
	return "it cannot be applied; check that - and :before or :after only end the path of a replace, " +
		"that no index follows a key that ? creates, and that the path is not empty"
}
