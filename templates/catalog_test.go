package templates

import (
	"errors"
	"strings"
	"testing"
)

func withID(id string) string { return edit("redis-service", id) }

// summary spells a catalog as "file=id ...", with "incomplete" if it is.
func summary(c *Catalog) string {
	var words []string
	for _, s := range c.Services {
		words = append(words, s.Name+"="+s.Catalog.ID)
	}
	if c.Incomplete {
		words = append(words, "incomplete")
	}
	return strings.Join(words, " ")
}

func TestCatalogAfterAPush(t *testing.T) {
	const broken = "model: ["
	a, b, c := withID("A"), withID("B"), withID("C")
	for _, push := range []struct {
		name          string
		files         tree
		want, problem string
	}{
		{"edit and add", tree{"a.yml": c, "b.yml": b, "n.yaml": a}, "a=C b=B n=A", ""},
		{"remove", tree{"b.yml": b}, "b=B", ""},
		{"rename", tree{"n.yml": a, "b.yml": b}, "b=B n=A", ""},
		{"swap ids", tree{"a.yml": b, "b.yml": a}, "a=B b=A", ""},
		{"other files", tree{"a.yml": a, "README.md": "x", ".a.yml": broken, "old/b.yml": broken}, "a=A", ""},
		{"link", tree{"a.yml": "-> old/a.yml", "old/a.yml": c}, "a=C", ""},
		{"break", tree{"a.yml": broken, "b.yml": c}, "a=A b=C", "services/a.yml: not valid YAML"},
		{"add a broken file", tree{"a.yml": a, "n.yml": broken}, "a=A incomplete", "services/n.yml"},
		{"dangling link", tree{"a.yml": "-> gone", "b.yml": b}, "a=A b=B", "services/a.yml is a link that leads nowhere"},
		{"link to a directory", tree{"a.yml": "-> old", "old/x": ""}, "a=A", "services/a.yml is a directory"},
		{"submodule", tree{"a.yml": submodule, "b.yml": b}, "a=A b=B", "services/a.yml is a directory or a submodule"},
		{"both extensions", tree{"a.yml": a, "a.yaml": c}, "a=A", "both a .yml and a .yaml"},
		{"take an id", tree{"a.yml": b, "b.yml": b}, "a=A b=B", "services/a.yml:5: catalog.id: is also the id of the service b"},
		{"copy a file", tree{"b.yml": b, "0.yml": b}, "b=B incomplete", "services/0.yml:5: catalog.id"},
		{"take a broken file's id", tree{"a.yml": broken, "b.yml": a}, "a=A b=B", "services/b.yml:5: catalog.id"},
		{"take the id that a refused file falls back on", tree{"a.yml": b, "b.yml": b, "n.yml": a}, "a=A b=B incomplete", "services/n.yml:5"},
		{"both claim a new id", tree{"a.yml": c, "b.yml": c}, "a=A b=B", "is also the id"},
		{"remove all", tree{}, "incomplete", "there are no service files"},
	} {
		t.Run(push.name, func(t *testing.T) {
			reader := NewReader("d", nil)
			before, err := reader.Catalog(tree{"services/a.yml": a, "services/b.yml": b}.fs())
			ok(t, err)
			files := tree{}
			for name, text := range push.files {
				files["services/"+name] = text
			}
			after, err := reader.Catalog(files.fs())
			ok(t, err)
			equal(t, push.want, summary(after))
			says(t, errors.Join(after.Problems...), push.problem)
			equal(t, "a=A b=B", summary(before))
			if again, _ := reader.Catalog(files.fs()); again != after {
				t.Error("the same files gave another catalog")
			}
		})
	}
}

func TestALastGoodVersionOutlivesSeveralBrokenOnes(t *testing.T) {
	reader := NewReader("d", nil)
	for _, step := range [][2]string{{"[", "incomplete"}, {withID("A"), "a=A"}, {"[", "a=A"}, {"", "a=A"}, {withID("B"), "a=B"}} {
		catalog, err := reader.Catalog(tree{"services/a.yml": step[0]}.fs())
		ok(t, err)
		equal(t, step[1], summary(catalog))
	}
}

func TestServicesFilter(t *testing.T) {
	files := tree{"services/a.yml": withID("A"), "services/b.yml": "["}.fs()
	catalog, err := NewReader("d", []string{"a"}).Catalog(files)
	ok(t, err)
	equal(t, "a=A", summary(catalog))
	says(t, errors.Join(catalog.Problems...), "")

	catalog, err = NewReader("d", []string{"a", "c"}).Catalog(files)
	ok(t, err)
	equal(t, "a=A incomplete", summary(catalog))
	says(t, errors.Join(catalog.Problems...), "services/c.yml does not exist")
}
