package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Encode writes a struct that Decode can fill, without the fields that are zero.
func Encode[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(nodeOf(reflect.ValueOf(value))), encoder.Close())
	return text.Bytes(), err
}

func nodeOf(value reflect.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key string, inner reflect.Value) {
		node.Content = append(node.Content, nodeOf(reflect.ValueOf(key)), nodeOf(inner))
	}
	switch value.Kind() {
	case reflect.Invalid:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	case reflect.Pointer, reflect.Interface:
		return nodeOf(value.Elem())
	case reflect.Struct:
		for n := range value.NumField() {
			if key := value.Type().Field(n).Tag.Get("yaml"); key != "" && !value.Field(n).IsZero() {
				add(key, value.Field(n))
			}
		}
	case reflect.Map:
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			add(key.String(), value.MapIndex(key))
		}
	case reflect.Slice:
		node.Kind = yaml.SequenceNode
		for n := range value.Len() {
			node.Content = append(node.Content, nodeOf(value.Index(n)))
		}
	default:
		return scalarOf(value)
	}
	return node
}

func scalarOf(value reflect.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
	var document yaml.Node
	switch {
	case value.Type() == reflect.TypeFor[Verbatim]() && yaml.Unmarshal([]byte(node.Value), &document) == nil && len(document.Content) == 1:
		return document.Content[0]
	case value.Kind() == reflect.String && value.Type() != reflect.TypeFor[json.Number]():
		node.Tag = "!!str"
		if strings.Contains(node.Value, "\n") { // block scalars lose leading white space
			node.Style = yaml.DoubleQuotedStyle
		}
	}
	return node
}
