package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	yamlv4 "go.yaml.in/yaml/v4"
)

// placed returns a file's syntax error with the line to look at, or "". yaml.v3
// names the line on which the enclosing block starts, and its successor gives both.
func placed(data []byte) string {
	var err error
	for decoder := yamlv4.NewDecoder(bytes.NewReader(data)); err == nil; {
		err = decoder.Decode(new(yamlv4.Node))
	}
	found, ok := errors.AsType[*yamlv4.LoadError](err)
	if !ok || found.Stage != yamlv4.ScannerStage && found.Stage != yamlv4.ParserStage {
		return ""
	}
	line, start := found.Mark.Line, found.ContextMark.Line
	switch {
	case strings.Contains(found.ContextMsg, "simple key"), strings.Contains(found.Message, "found unexpected"):
		line = start // a key with no colon, or a quote that is never closed
	case strings.Contains(found.ContextMsg, "flow") && start != line:
		return fmt.Sprintf("line %d: %s, after the bracket on line %d", line, found.Message, start)
	}
	return fmt.Sprintf("line %d: %s", line, found.Message)
}
