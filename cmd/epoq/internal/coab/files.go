package coab

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/templates/service"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// A configuration is what epoq.yml is made from.
type configuration struct {
	*Broker
	Platform                login
	Templates, Secrets      repository
	Root                    string
	AuthorName, AuthorEmail string
	Services                []string
	Nested                  *nestedLogin
	ReadOnly                bool
	ReadOnlyMessage         string
}

// A login's fields are as epoq.yml spells them: a reference, or a literal.
type login struct{ Username, Password string }

type repository struct {
	login
	URL string
}

type nestedLogin struct {
	login
	Proxy string
}

// literal keeps epoq.yml from reading text as a reference to the environment.
func literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// A serviceFile is what a service file is made from.
type serviceFile struct {
	Model, Alias, Separator, DisplayName string
	Timeout                              time.Duration
	Dashboard, NestedURL                 string
	SkipDeprovision                      bool
	Changes                              map[string][]string
	Catalog                              service.Offering
	// Public would be secret, and Unordered only_increase, with no key that says otherwise.
	Public, Unordered []string
}

//go:embed *.tmpl
var formFiles embed.FS

// Every escape that strconv.Quote makes means the same in YAML.
var forms = template.Must(template.New("").Funcs(template.FuncMap{
	"quote":   strconv.Quote,
	"literal": func(text string) string { return strconv.Quote(literal(text)) },
}).ParseFS(formFiles, "*.tmpl"))

func (c *conversion) addConfiguration(settings configuration) {
	var file bytes.Buffer
	if err := forms.ExecuteTemplate(&file, "epoq.yml.tmpl", settings); err != nil {
		c.errs = append(c.errs, err)
	}
	if bytes.Contains(file.Bytes(), []byte("$${")) {
		c.note("Text with ${ was kept as text, and is spelled $${ in the configuration. If Spring filled it in for COAB, write the value there.")
	}
	c.Files = slices.Insert(c.Files, 0, scaffold.File{Path: "epoq.yml", Data: file.Bytes()})
}

// addService also reads the file back as the broker will, to find what its safe defaults would refuse.
func (c *conversion) addService(name string, s serviceFile) {
	path := "services/" + name + ".yml"
	file, svc, err := s.encode(path)
	if err == nil {
		s.Public, s.Unordered = svc.SecretByDefault(), svc.RuledByDefault()
		file, _, err = s.encode(path)
	}
	if err != nil {
		c.errs = append(c.errs, fmt.Errorf("the service %s could not be served; correct in the manifest what these keys come from:\n%w", s.Catalog.Name, err))
	}
	if len(s.Public) > 0 {
		c.note("%s lists %s under public_parameters, so they stay in git in clear, as with COAB. To keep a secret out of git, add credhub to the configuration and take it off that list.", path, strings.Join(s.Public, ", "))
	}
	c.Files = append(c.Files, scaffold.File{Path: path, Data: file})
}

func (s serviceFile) encode(path string) ([]byte, *service.Service, error) {
	var file bytes.Buffer
	catalog, err := yamlfile.Encode(service.Service{Catalog: s.Catalog})
	if err := cmp.Or(err, forms.ExecuteTemplate(&file, "service.yml.tmpl", s)); err != nil {
		return nil, nil, err
	}
	file.Write(catalog)
	svc, err := service.Parse(path, file.Bytes())
	return file.Bytes(), svc, err
}

// Write writes all the files under dir, or none. It overwrites nothing.
func (i *Import) Write(dir string) error {
	var files []scaffold.File
	for _, broker := range i.Brokers {
		files = append(files, broker.Files...)
	}
	return scaffold.WriteNew(dir, files)
}
