package coab

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

// A conversion makes a Broker of one application.
type conversion struct {
	*Broker
	env  section
	errs []error
}

func newConversion(fallbackName string, attributes, inherited map[string]any) *conversion {
	c := &conversion{Broker: &Broker{Application: fallbackName, Unused: []scaffold.Unused{}, Notes: []string{}}}
	if name := attributes["name"]; name != nil {
		c.Application = fmt.Sprint(name)
	}
	own, _ := attributes["env"].(map[string]any)
	c.env = section{c: c, values: map[string]any{}}
	maps.Copy(c.env.values, inherited)
	maps.Copy(c.env.values, own)
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		if key != "name" && key != "env" {
			c.Unused = append(c.Unused, scaffold.Unused{Key: key, Reason: forThePlatform})
		}
	}
	return c
}

func (c *conversion) isCOAB() bool {
	return slices.ContainsFunc(c.env.keys(), func(key string) bool { return relaxed(key) == relaxed("git.paas-template.url") })
}

func (c *conversion) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, text) {
		c.Notes = append(c.Notes, text)
	}
}

func (c *conversion) convert(serviceNames names) {
	settings, file := c.configuration(), c.serviceFile()
	if file.NestedURL != "" {
		settings.Nested = c.nestedLogin()
	}
	offerings := c.catalog()
	changes := c.planChanges(offerings)
	c.env.finish()
	if len(c.errs) > 0 {
		return
	}
	for _, o := range offerings {
		name := serviceNames.unique(o.Name)
		settings.Services = append(settings.Services, name)
		file.Changes = c.allow(o, changes)
		file.Catalog = *o
		c.addService(name, file)
	}
	c.addConfiguration(settings)
}

func (c *conversion) configuration() configuration {
	env := c.env
	c.ModelsBranch = cmp.Or(env.text("git.paas-template.checkOutRemoteBranch"), defaultBranch)
	c.Branch = cmp.Or(env.text("git.paas-template.createBranchIfMissing"), c.ModelsBranch)
	settings := configuration{
		Broker:          c.Broker,
		Platform:        login{literal(cmp.Or(env.text("spring.security.user.name"), "user")), c.secret("PLATFORM_PASSWORD", "spring.security.user.password")},
		Templates:       c.repository("git.paas-template", "TEMPLATES"),
		Secrets:         c.repository("git.paas-secret", "SECRETS"),
		Root:            strings.TrimSuffix(cmp.Or(env.text("deployment.root-deployment"), config.DefaultRoot), "/"),
		AuthorName:      c.author("committerName"),
		AuthorEmail:     c.author("committerEmail"),
		ReadOnly:        env.on("deployment.serviceInstanceReadOnlyMode"),
		ReadOnlyMessage: env.text("deployment.serviceInstanceReadOnlyMessage"),
	}
	if !config.ValidRoot(settings.Root) {
		env.fail("deployment.root-deployment", config.RootRule)
	}
	if settings.ReadOnly {
		c.note("COAB is in read-only mode, so Epoq starts that way too: remove read_only from the configuration to take requests.")
	}
	return settings
}

// defaultBranch is the one that COAB assumes where it is told none.
const defaultBranch = "master"

// secret drops a password, and returns a reference to the variable that stands for it.
func (c *conversion) secret(variable, key string) string {
	if c.env.take(key) == nil {
		key += ", which the manifest does not set"
	}
	return c.variable(variable, key)
}

func (c *conversion) variable(name, from string) string {
	c.Variables = append(c.Variables, Variable{name, from})
	return "${" + name + "}"
}

func (c *conversion) repository(prefix, variable string) repository {
	key := prefix + ".url"
	repo := repository{URL: c.env.required(key)}
	user, password := c.env.text(prefix+".user"), c.env.take(prefix+".password")
	var inURL *url.Userinfo
	if lower := strings.ToLower(repo.URL); strings.Contains(lower, "://") && strings.Contains(lower, "@") {
		address, err := url.Parse(repo.URL)
		if err != nil || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
			c.env.fail(key, "is not a URL; if it holds a login, move that to %[1]s.user and %[1]s.password", prefix)
			return repo
		}
		if _, has := address.User.Password(); has || strings.HasPrefix(lower, "http") {
			inURL, address.User = address.User, nil
			repo.URL = address.String()
		}
	}
	_, passwordInURL := inURL.Password()
	if user == "" && inURL != nil { // it may be a token
		repo.Username = c.variable(variable+"_USERNAME", "the user in "+key)
	} else {
		repo.Username = literal(user)
	}
	if password != nil && password != "" {
		repo.Password = c.variable(variable+"_PASSWORD", prefix+".password")
	} else if passwordInURL {
		repo.Password = c.variable(variable+"_PASSWORD", "the password in "+key)
	}
	return repo
}

func (c *conversion) author(key string) string {
	templates, secrets := c.env.text("git.paas-template."+key), c.env.text("git.paas-secret."+key)
	if templates != "" && secrets != "" && templates != secrets {
		c.env.skip("git.paas-secret."+key, "Epoq has one author for both repositories, and takes that of git.paas-template")
	}
	return cmp.Or(templates, secrets)
}

func (c *conversion) nestedLogin() *nestedLogin {
	nested := &nestedLogin{login: login{literal(c.env.required("pipeline.osbDelegateUser")), c.secret("NESTED_BROKER_PASSWORD", "pipeline.osbDelegatePassword")}}
	if host := c.env.text("director.proxyHost"); host != "" {
		port := c.env.number("director.proxyPort")
		if port == 0 || strings.ContainsAny(host, "/@ ") {
			c.env.fail("director.proxyHost", "must be a bare host name, with its port in director.proxyPort")
		}
		nested.Proxy = "http://" + net.JoinHostPort(host, strconv.Itoa(port))
	}
	c.note("COAB does not verify the certificates of nested brokers, and Epoq does. Under nested_brokers in the configuration, give their ca_cert or uncomment skip_tls_verify.")
	return nested
}

func (c *conversion) serviceFile() serviceFile {
	const (
		instance = "((instance_id))"
		brokered = "((parameters.x-osb-cmdb.labels.brokered_service_instance_guid))"
	)
	env := c.env
	s := serviceFile{
		Model:       cmp.Or(env.text("deployment.model-deployment"), "cassandravarsops"),
		Alias:       cmp.Or(env.text("deployment.model-deployment-short-alias"), "c"),
		Separator:   "_",
		DisplayName: cmp.Or(env.text("deployment.broker-display-name"), "Cassandra"),
		Timeout:     time.Duration(cmp.Or(env.number("pipeline.maxExecutionDurationSeconds"), 1200)) * time.Second,
		Dashboard:   c.urlTemplate("deployment.dashboard-url-template", instance, brokered),
		NestedURL:   c.urlTemplate("pipeline.brokerUrlPattern", instance),
	}
	// Empty is not the default here: it would name other deployments than COAB's.
	const separator = "deployment.model-deployment-separator"
	if value := env.take(separator); value != nil {
		if s.Separator = env.asText(separator, value); s.Separator != "_" && s.Separator != "-" {
			env.fail(separator, `is neither "_" nor "-", so Epoq could not find COAB's deployments`)
		}
	}
	if s.NestedURL != "" {
		s.SkipDeprovision = env.on("pipeline.skipDeProvision")
	}
	if strings.Contains(s.Dashboard, brokered) {
		c.note("An instance without the x-osb-cmdb label brokered_service_instance_guid gets no dashboard URL, where COAB gave one with \"null\" in it.")
	}
	return s
}

// urlTemplate rewrites a Java MessageFormat, in which {n} is the nth argument,
// apostrophes enclose plain text, and two of them stand for one.
func (c *conversion) urlTemplate(key string, arguments ...string) string {
	var result strings.Builder
	quoted := false
	for rest := strings.TrimSpace(c.env.text(key)); rest != ""; {
		switch {
		case strings.HasPrefix(rest, "''"):
			result.WriteByte('\'')
			rest = rest[2:]
		case rest[0] == '\'':
			quoted, rest = !quoted, rest[1:]
		case rest[0] == '{' && !quoted:
			var index string
			index, rest, _ = strings.Cut(rest[1:], "}")
			n, err := strconv.Atoi(index)
			if err != nil || n < 0 || n >= len(arguments) {
				c.env.fail(key, "has a placeholder that COAB does not fill; it knows {0}, and in the dashboard's URL {1}")
				return ""
			}
			result.WriteString(arguments[n])
		default:
			result.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	return result.String()
}
