package director

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
)

type diskType struct {
	Name string
	Size int64 `yaml:"disk_size"`
}

// DiskTypes returns, by name and as YAML, the disk types in the cloud configs that the client may
// read. A team's client sees only its team's. It leaves out a type on which two configs differ.
func (c *Client) DiskTypes(ctx context.Context) (types map[string][]byte, err error) {
	defer func() { err = while(err, "read the cloud config") }()
	configs, err := readPath[[]struct{ Content string }](ctx, c, "/configs?type=cloud&latest=true")
	if err != nil {
		return nil, err
	}
	types = map[string][]byte{}
	var disputed []string
	for _, config := range configs {
		var section struct {
			Types []yamlv3.Node `yaml:"disk_types"`
		}
		if yamlv3.Unmarshal([]byte(config.Content), &section) != nil {
			return nil, &RefusedError{Description: "a cloud config's disk_types is not a list"}
		}
		for _, node := range section.Types {
			name, text, err := definitionOf(node)
			if err != nil {
				return nil, &RefusedError{Description: "a cloud config has a disk type that is not a map"}
			}
			if other, seen := types[name]; seen && !bytes.Equal(other, text) {
				disputed = append(disputed, name)
			}
			types[name] = text
		}
	}
	for _, name := range disputed {
		delete(types, name)
	}
	return types, nil
}

// definitionOf writes a disk type out, with its aliases expanded.
func definitionOf(node yamlv3.Node) (name string, text []byte, err error) {
	var fields map[string]any
	if err := node.Decode(&fields); err != nil {
		return "", nil, err
	}
	text, err = yamlv3.Marshal(fields)
	return fmt.Sprint(fields["name"]), text, err
}

// DiskSizes returns the megabytes of those [Client.DiskTypes] whose size is a number.
func (c *Client) DiskSizes(ctx context.Context) (map[string]int64, error) {
	types, err := c.DiskTypes(ctx)
	sizes := map[string]int64{}
	for name, text := range types {
		var t diskType
		if yamlv3.Unmarshal(text, &t) == nil {
			sizes[name] = t.Size
		}
	}
	return sizes, err
}

// A TypeEdit is a disk type that the cloud config has changed. Both sizes are zero if only its cloud properties differ.
type TypeEdit struct {
	Name         string
	FromMB, ToMB int64
}

// DiskTypeEdits returns the disk types that have changed since a deployment's last deploy. manifest is the deployment's.
func (c *Client) DiskTypeEdits(ctx context.Context, deployment string, manifest []byte) (edits []TypeEdit, err error) {
	defer func() { err = while(err, "compare %q with the cloud config", deployment) }()
	answer, err := c.diff(ctx, deployment, manifest)
	if err != nil {
		return nil, err
	}
	return typeEdits(answer.Diff)
}

// typeEdits reads both sides of the director's difference, each of which is YAML with only what has changed.
func typeEdits(diff [][2]string) (edits []TypeEdit, _ error) {
	var before, after struct {
		Types []diskType `yaml:"disk_types"`
	}
	if yamlv3.Unmarshal(diskTypesOf(diff, "added"), &before) != nil || yamlv3.Unmarshal(diskTypesOf(diff, "removed"), &after) != nil {
		return nil, &RefusedError{Description: "the disk types have changed, in a way that cannot be read"}
	}
	for _, was := range before.Types {
		for _, is := range after.Types {
			if is.Name == was.Name {
				edits = append(edits, TypeEdit{was.Name, was.Size, is.Size})
			}
		}
	}
	return edits, nil
}

// diskTypesOf returns the lines of that section, but for those with a status.
func diskTypesOf(diff [][2]string, without string) (text []byte) {
	inSection := false
	for _, line := range diff {
		if startsSection := line[0] != "" && !strings.ContainsAny(line[0][:1], " -"); startsSection {
			inSection = strings.HasPrefix(line[0], "disk_types:")
		}
		if inSection && line[1] != without {
			text = append(text, line[0]+"\n"...)
		}
	}
	return text
}
