package service

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestDashboard(t *testing.T) {
	values := record.Values{Parameters: fixture.Object(t, `{"text":"a b/../?&#@é","n":20,"on":true,"o":{"k":"((instance_id))"},"up":".."}`)}
	for template, want := range map[string]string{
		"": "",
		"https://((deployment_name)).x/((instance_id))": "https://r_1.x/1",
		"https://x/((parameters.text))":                 "https://x/a%20b%2F..%2F%3F%26%23%40%C3%A9",
		"https://x/?((parameters.n))=((parameters.on))": "https://x/?20=true",
		"https://x/((parameters.o.k))":                  "https://x/%28%28instance_id%29%29",
		"https://x/((parameters.missing))":              "",
		"https://x/((parameters.o))":                    "",
		"https://x/((parameters.up))/admin":             "",
	} {
		fixture.Equal(t, want, serviceOf(t, fixture.Redis+"dashboard_url: "+template).Dashboard(fixture.NewRecord("1"), values))
	}
}

func TestNestedURLKeepsAnyIDInOneLabel(t *testing.T) {
	s := serviceOf(t, fixture.Redis+"nested_broker: {url: 'https://b-((instance_id)).example.com/((deployment_name))'}")
	for id, label := range map[string]string{"a-1": "a-1", "other.host": strings.TrimPrefix(s.DeploymentName("other.host"), "r_")} {
		rec := record.Record{InstanceID: id, Deployment: s.DeploymentName(id), Settings: record.ServiceSettings{NestedBroker: *s.NestedBroker}}
		got, err := rec.NestedURL()
		fixture.OK(t, err)
		fixture.Equal(t, "https://b-"+label+".example.com/r_"+label, got)
		fixture.Equal(t, 2, strings.Count(got, "."))
	}
}

func TestFillCredentials(t *testing.T) {
	values := record.Values{Name: "my db", Parameters: fixture.Object(t, `{"port":6379,"db":"a/b","sneaky":"((password))"}`)}
	secrets := fixture.Object(t, `{"password":"p@ss/w rd","address":"10.0.0.1:6379","tls":{"ca":"PEM"}}`)
	secret := func(name string) (any, error) {
		if secrets[name] == nil {
			return nil, errors.New("no credential " + name)
		}
		return secrets[name], nil
	}
	for _, c := range []struct {
		template, want, err string
		credhub             bool
	}{
		{template: "[1, true, null, {b: ((parameters.port))}]", want: `[1,true,null,{"b":6379}]`},
		{template: "((deployment_name)):((parameters.port)) ((context.name))", want: `"r_1:6379 my db"`},
		{template: "[((parameters.sneaky)), x((parameters.sneaky))]", want: `["((password))","x((password))"]`},
		{template: "[((password)), ((tls)), ((tls.ca))]", want: `["p@ss/w rd",{"ca":"PEM"},"PEM"]`, credhub: true},
		{template: "redis://:((password))@((address))/((parameters.db))", want: `"redis://:p%40ss%2Fw%20rd@10.0.0.1:6379/a%2Fb"`, credhub: true},
		{template: "jdbc:x://((address))/?password=((password))&by=a@b", want: `"jdbc:x://10.0.0.1:6379/?password=p%40ss%2Fw%20rd&by=a@b"`, credhub: true},
		{template: "url=https://x password=((password))", want: `"url=https://x password=p@ss/w rd"`, credhub: true},
		{template: "((parameters.password))", err: "a: ((parameters.password)) has no value"},
		{template: "((tls.key))", err: "((tls.key)) has no value", credhub: true},
		{template: "x((tls))", err: "cannot be part of a string", credhub: true},
		{template: "((lost))", err: "a: no credential lost", credhub: true},
	} {
		s := serviceOf(t, fixture.Redis+"credentials:\n  a: "+c.template)
		asked := false
		got, err := Fill(s.Credentials, fixture.NewRecord("1"), values, func(name string) (any, error) {
			asked = true
			return secret(name)
		})
		fixture.Says(t, err, c.err)
		if err == nil {
			fixture.Equal(t, c.want, fixture.JSON(t, got["a"]))
		}
		fixture.Equal(t, c.credhub, asked)
	}
}

// FuzzPlaceholders checks that no parameter changes the shape of a URL, and that
// the check of a template foresees all that filling it can trip over.
func FuzzPlaceholders(f *testing.F) {
	f.Add("https://((deployment_name)).x/((parameters.a))?b=((instance_id))", "../a?b#c@d")
	f.Add("(((a))((b.c)) (( d ))", "((a))")
	f.Fuzz(func(t *testing.T, template, parameter string) {
		rec, values := fixture.NewRecord("1"), record.Values{Version: "1.0.0", Parameters: map[string]any{"a": parameter}}
		s := &Service{DashboardURL: "https://x/((parameters.a))?a=((parameters.a))", Credentials: map[string]any{"a": template}}
		if link := s.Dashboard(rec, values); link != "" {
			u, err := url.Parse(link)
			if err != nil || u.Host != "x" || u.Path != "/"+parameter || u.Query().Get("a") != parameter {
				t.Fatalf("%q gives %s, %v", parameter, link, err)
			}
		}
		rec.Settings.NestedBroker.URL = template
		if checkURLTemplate(template, false) == nil {
			if link, err := rec.NestedURL(); err != nil || strings.Contains(link, "((") {
				t.Fatalf("%q gives %s, %v", template, link, err)
			}
		}
		if checkTemplate(s.Credentials) == nil && !strings.Contains(template, "parameters.") {
			_, err := Fill(s.Credentials, rec, values, func(string) (any, error) {
				t.Skip("the check cannot foresee what CredHub has")
				return nil, nil
			})
			fixture.OK(t, err)
		}
	})
}
