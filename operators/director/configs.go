package director

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
)

// Configs names some versions of the cloud and runtime configs, as a deploy's "context".
type Configs string

// A ConfigChange is a part of the director's configs that has changed since a deployment's last deploy.
type ConfigChange struct {
	// Section is a top-level key, such as "vm_types". Name is the item's, or empty if the change is not of one item.
	Section, Name string
}

func (c ConfigChange) String() string { return strings.TrimSuffix(c.Section+"/"+c.Name, "/") }

// A difference is the director's answer to what a deploy would change.
type difference struct {
	Context json.RawMessage
	Diff    [][2]string // each line, and whether it is "added" or "removed"
	Error   string
}

func (c *Client) diff(ctx context.Context, deployment string, manifest []byte) (answer difference, _ error) {
	name, err := segment(deployment)
	if err != nil {
		return answer, err
	}
	res, err := c.do(ctx, request{method: http.MethodPost, path: "/deployments/" + name + "/diff", contentType: "text/yaml", body: manifest})
	if err != nil {
		return answer, err
	}
	if res.StatusCode != http.StatusOK {
		return answer, res.failure()
	}
	if json.Unmarshal(res.body, &answer) != nil {
		return answer, unavailable("the answer is not the JSON that a director sends")
	}
	if answer.Error != "" { // it may quote the manifest
		return answer, &RefusedError{Description: "the director cannot make the difference; `bosh deploy --dry-run` shows why"}
	}
	return answer, nil
}

// ConfigChanges returns what a deploy of a deployment's own manifest would bring, and the configs that it would come from.
func (c *Client) ConfigChanges(ctx context.Context, deployment string, manifest []byte) ([]ConfigChange, Configs, error) {
	answer, err := c.diff(ctx, deployment, manifest)
	if err != nil {
		return nil, "", while(err, "compare %q with the director's configs", deployment)
	}
	return configChanges(answer.Diff), Configs(answer.Context), nil
}

// configChanges reads the director's difference, which is YAML with only what has changed. An item's name need not be its first key.
func configChanges(diff [][2]string) (changes []ConfigChange) {
	var section string
	inItem := false
	for _, line := range diff {
		text, changed := line[0], line[1] != ""
		switch {
		case strings.TrimSpace(text) == "":
			continue
		case strings.HasPrefix(text, "- "):
			changes, inItem = append(changes, ConfigChange{Section: section}), true
		case !strings.HasPrefix(text, " "):
			var value string
			section, value, _ = strings.Cut(text, ":")
			if inItem = changed && value != ""; inItem {
				changes = append(changes, ConfigChange{Section: section})
			}
			continue
		case !inItem:
			changes, inItem = append(changes, ConfigChange{Section: section}), true
			continue
		}
		if name, isName := strings.CutPrefix(text[min(2, len(text)):], "name: "); isName {
			changes[len(changes)-1].Name = strings.Trim(name, `"'`)
		}
	}
	return changes
}

// DeployWith is [Client.Deploy] with the given configs, whatever has been uploaded since.
func (c *Client) DeployWith(ctx context.Context, contextID string, manifest []byte, configs Configs) (int, error) {
	if configs == "" {
		return c.Deploy(ctx, contextID, manifest)
	}
	return c.deploy(ctx, "/deployments?"+url.Values{"context": {string(configs)}}.Encode(), contextID, manifest)
}

// DeleteConfigs deletes the configs of every type that have exactly a name. It may be repeated.
func (c *Client) DeleteConfigs(ctx context.Context, name string) (err error) {
	defer func() { err = while(err, "delete the configs named %q", name) }()
	listed, err := readPath[[]struct{ Type, Name string }](ctx, c, "/configs?"+url.Values{"name": {name}, "latest": {"true"}}.Encode())
	if err != nil {
		return err
	}
	for _, config := range listed {
		if config.Name != name {
			continue
		}
		res, err := c.do(ctx, request{method: http.MethodDelete, path: "/configs?" + url.Values{"type": {config.Type}, "name": {name}}.Encode()})
		if err != nil {
			return err
		}
		alreadyGone := res.StatusCode == http.StatusNotFound && len(res.body) == 0
		if res.StatusCode != http.StatusNoContent && !alreadyGone {
			return res.failure()
		}
	}
	return nil
}
