package manifests

import (
	"slices"
	"testing"
)

func TestKeepsPlacement(t *testing.T) {
	const op, vars = "x-operators.yml", "x-vars.yml"
	zones := func(list string) string {
		return "- {type: replace, path: '/instance_groups/name=db/azs?', value: " + list + "}"
	}
	for _, c := range []struct {
		file, before, after string
		keeps               bool
	}{
		{vars, "{nodes: 3, disk: 10, zones: [z1]}", "{nodes: 1, disk: 5, zones: [z1]}", true},
		{vars, "zones: [z1]", "zones: [z1, z2]", true},
		{vars, "zones: [z1]", "zones: [z2]", false},
		{op, zones("[z1]"), zones("[z1, z2]"), true},
		{op, zones("[z1]"), zones("[z2]"), false},
		{op, "", zones("[z2]"), false},
		{op, "", "- {type: remove, path: /instance_groups/name=db}", false},
		{op, "", "- {type: remove, path: /instance_groups/name=db/persistent_disk}", false},
		{op, "", "- {type: replace, path: /instance_groups/name=db/name, value: pg}", false},
		{op, "", "- {type: replace, path: /instance_groups/name=db/jobs/0/properties/azs, value: [a]}", true},
		{op, "", "{ not YAML", false},
	} {
		files := func(text string) Files {
			return Files{"db-tpl.yml": []byte("instance_groups: [{name: db, azs: ((zones)), jobs: []}]"), c.file: []byte(text)}
		}
		if got := files(c.before).KeepsPlacement(files(c.after)); got != c.keeps {
			t.Errorf("from %q to %q: got %t", c.before, c.after, got)
		}
	}
}

func TestUsedOutsideProperties(t *testing.T) {
	files := Files{
		"db-tpl.yml":      []byte("instance_groups: [{instances: ((parameters.nodes)), jobs: [{properties: {a: ((parameters.a))}}]}]"),
		"x-operators.yml": []byte("[{path: '/coab_completion_marker?', value: ((parameters))}, {path: /a/disk, value: ((parameters.disk))}]"),
	}
	if got := files.UsedOutsideProperties(); !slices.Equal(got, []string{"parameters.disk", "parameters.nodes"}) {
		t.Errorf("got %v", got)
	}
}
