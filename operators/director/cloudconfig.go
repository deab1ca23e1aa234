package director

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"
)

// diskTypes is that section of a cloud config.
type diskTypes struct {
	Types []struct {
		Name string
		Size int64 `yaml:"disk_size"`
	} `yaml:"disk_types"`
}

// DiskSizes returns the megabytes of the disk types in the cloud configs that the client may
// read. It leaves out a type to which two configs give different sizes.
func (c *Client) DiskSizes(ctx context.Context) (sizes map[string]int64, err error) {
	defer func() { err = while(err, "read the cloud config") }()
	configs, err := readPath[[]struct{ Content string }](ctx, c, "/configs?type=cloud&latest=true")
	if err != nil {
		return nil, err
	}
	sizes = map[string]int64{}
	var disputed []string
	for _, config := range configs {
		var section diskTypes
		if yamlv2.Unmarshal([]byte(config.Content), &section) != nil {
			return nil, unavailable("a disk type's disk_size is not a number")
		}
		for _, t := range section.Types {
			if other, seen := sizes[t.Name]; seen && other != t.Size {
				disputed = append(disputed, t.Name)
			}
			sizes[t.Name] = t.Size
		}
	}
	for _, name := range disputed {
		delete(sizes, name)
	}
	return sizes, nil
}

// A TypeEdit is a disk type that the cloud config has changed. Both sizes are zero if only its cloud properties differ.
type TypeEdit struct {
	Name         string
	FromMB, ToMB int64
}

// DiskTypeEdits returns the disk types that have changed since a deployment's last deploy. manifest is the deployment's.
func (c *Client) DiskTypeEdits(ctx context.Context, deployment string, manifest []byte) (edits []TypeEdit, err error) {
	defer func() { err = while(err, "compare %q with the cloud config", deployment) }()
	name, err := segment(deployment)
	if err != nil {
		return nil, err
	}
	res, err := c.do(ctx, request{method: http.MethodPost, path: "/deployments/" + name + "/diff", contentType: "text/yaml", body: manifest})
	if err != nil {
		return nil, err
	}
	if res.StatusCode != http.StatusOK {
		return nil, res.failure()
	}
	var answer struct {
		Diff  [][2]string // each line, and whether it is "added" or "removed"
		Error string
	}
	if json.Unmarshal(res.body, &answer) != nil {
		return nil, unavailable("the answer is not the JSON that a director sends")
	}
	if answer.Error != "" { // it may quote the manifest
		return nil, &RefusedError{Description: "the director cannot make the difference; `bosh deploy --dry-run` shows why"}
	}
	return typeEdits(answer.Diff)
}

// typeEdits reads both sides of the director's difference, each of which is YAML with only what has changed.
func typeEdits(diff [][2]string) (edits []TypeEdit, _ error) {
	var before, after diskTypes
	if yamlv2.Unmarshal(diskTypesOf(diff, "added"), &before) != nil || yamlv2.Unmarshal(diskTypesOf(diff, "removed"), &after) != nil {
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
