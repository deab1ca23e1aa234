package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestDirectors(t *testing.T) {
	const login = "client: c, client_secret: s"
	for text, want := range map[string]string{
		"": "default:director:0 ",
		"director: {url: a, " + login + "}\ndirectors: {north: {parallel: 5}}\npipeline: {parallel: 2}": "default:director:2 north:directors.north:5 ",
		"directors: {default: {url: a, " + login + "}, old: {url: a, closed: true, " + login + "}}":     "default:directors.default:0 old:directors.old:0 ",

		"directors: {}":      "directors: must not be empty",
		"directors: {a b: }": "directors.a b: its name must have",
		"directors: {default: {}}\ndirector: {url: a, " + login + "}":                      "directors.default: is given twice",
		"directors: {north: {url: a}}":                                                     "directors.north.client: is required",
		"directors: {north: {credhub: {url: a, " + login + "}}}":                           "directors.north.credhub.director_name: is required",
		"directors: {north: {url: a, ca_cert: none.pem, " + login + "}}":                   "directors.north.ca_cert: must be PEM text",
		"directors: {a: {url: u, " + login + "}, b: {url: u/, " + login + "}}":             "directors.b.url: is that of directors.a too",
		"directors: {north: {}, south: {}}\npipeline: {kind: coa}":                         "COA deploys to one director",
		"directors: {north: {}}\ndirector: {url: a, " + login + "}\npipeline: {kind: coa}": "COA deploys to one director",
	} {
		c, _, err := load(t, minimal+text)
		got := fmt.Sprint(err)
		if err == nil {
			got = ""
			for _, name := range c.DirectorNames() {
				got += fmt.Sprintf("%s:%s:%d ", name, c.Directors[name].Key, c.Directors[name].Parallel)
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s, want %s", text, got, want)
		}
	}
}
