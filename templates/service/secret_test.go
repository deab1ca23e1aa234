package service

import (
	"fmt"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestWhichNamesAreAPasswords(t *testing.T) {
	for want, names := range map[bool]string{
		true: `password adminPassword db_password DB-PASS db.pass dbpassword PGPASSWORD requirepass pwd rootPwd admin_pw passwd password2
			passphrase clientSecret api_key APIKey AWS_SECRET_ACCESS_KEY authToken credentials privateKeyPem passwordHash passwordForAdmin passwords tlsKey
			password_readonly passwordReplication PASSWORD_APP sshKey adminKey hmacKey jwtKey secret_id`,
		false: `passwordMinLength password_encryption passwordFile tokenTTL secretName sortKey publicKey accessKeyId key bypass cacheBypass compass passive user`,
	} {
		for name := range strings.FieldsSeq(names) {
			if IsPasswordName(name) != want {
				t.Errorf("IsPasswordName(%q) is not %t", name, want)
			}
		}
	}
}

func TestWhichValuesAreSecretByDefault(t *testing.T) {
	for name, c := range map[string]struct{ schema, more, sent, want string }{
		"no schema names them": {`{}`, "", `{"db_password":"x","size":"x","a":{"b":[[{"pwd":"x","name":"x"}]]},"tls":{"key":"x"},"sort":{"key":"x"}}`, "a.b.pwd db_password tls.key"},
		"switches and amounts": {`{}`, "", `{"maxTokens":5,"maxToken":"5","tokens":5,"requirePassword":true,"usePassword":"yes","password":"","secret":null}`, ""},
		"digits":               {`{}`, "", `{"password":123456,"dbPass":1234,"token":"123456"}`, "dbPass password token"},
		"inside a name":        {`{}`, "", `{"passwords":{"ann":"x","rotate":true,"length":8},"tokens":["x"]}`, "passwords.ann tokens"},
		"a choice":             {`{properties: {token: {enum: [jwt]}, secret: {oneOf: [{enum: [auto]}, {type: string}]}}}`, "", `{"token":"jwt","secret":"x"}`, "secret"},
		"marks":                {`{properties: {a: {writeOnly: true}, b: {format: password}, c: {writeOnly: false}}}`, "", `{"a":{"n":1},"b":"x","c":"x"}`, "a.n b"},
		"references": {`{definitions: {h: {writeOnly: true}, s: {type: string}}, properties: {a: {$ref: "#/definitions/h"}, b: {$ref: "#/definitions/s", writeOnly: true}, again: {$ref: "#"}}}`,
			"", `{"b":"x","again":{"again":{"a":"x"}}}`, "again.again.a b"},
		"alternatives": {`{allOf: [{properties: {a: {writeOnly: true}}}], oneOf: [{properties: {b: {anyOf: [{format: password}]}}}], dependencies: {a: {properties: {c: {writeOnly: true}}}}}`,
			"", `{"a":"x","b":"x","c":"x","d":"x"}`, "a b c"},
		"keys of any name": {`{properties: {n: {}, m: {patternProperties: {"^k/% ": {writeOnly: true}}}}, additionalProperties: {format: password}}`, "", `{"n":"x","o":"x","m":{"k/% 1":"x","l":"x"}}`, "m.k/% 1 o"},
		"items":            {`{properties: {a: {items: {writeOnly: true}}, b: {items: [{}, {properties: {c: {writeOnly: true}}}]}}}`, "", `{"a":["x"],"b":[{"d":"x"},{"c":"x"}]}`, "a b.c"},
		"public":           {`{properties: {a: {writeOnly: true}}}`, "public_parameters: [a, page, 'users.*.token']", `{"a":"x","page":{"token":"x"},"users":{"ann":{"token":"x","pwd":"x"}}}`, "users.ann.pwd"},
		"listed":           {`{}`, "secret_parameters: [page.id]\npublic_parameters: [page]", `{"page":{"id":"x","token":"x"}}`, "page.id"},
		"disposable":       {`{}`, "disposable: true", `{"password":"x"}`, "password"},
		"the platform's":   {`{}`, "", `{"x-osb-cmdb":{"labels":{"token":"x"}}}`, ""},
	} {
		if got := strings.Join(serviceOf(t, withSchema(c.schema)+c.more).SecretPaths(fixture.Object(t, c.sent)), " "); got != c.want {
			t.Errorf("%s: the secrets are %q, not %q", name, got, c.want)
		}
	}
}

func TestAFrozenVersionKeepsItsSecrets(t *testing.T) {
	version, err := NewVersion(serviceOf(t, withSchema(`{properties: {seed: {writeOnly: true}}}`)).Describe())
	fixture.Equal(t, nil, err)
	svc := serviceOf(t, withSchema(`{}`)).WithVersions(func(name string) *Version { return map[string]*Version{"redis/0.9.0": version}[name] })
	svc.Catalog.Plans = nil // they are retired
	sent := map[string]any{"seed": "x"}
	fixture.Equal(t, []string{"seed"}, svc.SecretPaths(sent, record.Values{Frozen: "redis/0.9.0"}))
	fixture.Equal(t, 0, len(svc.SecretPaths(sent)))
}

func TestSecretByDefaultCanBeMadePublic(t *testing.T) {
	file := withSchema(`{
    definitions: {hidden: {writeOnly: true}},
    properties: {
      adminPassword: {type: string}, api_key: {}, listedToken: {type: string}, token: {type: string, enum: [jwt]},
      maxTokens: {type: integer}, requirePassword: {type: boolean}, sortKey: {type: string},
      pin: {format: password}, seed: {$ref: "#/definitions/hidden"}, again: {$ref: "#"},
      users: {type: array, items: {properties: {name: {type: string}, passwd: {type: string}}}},
      pins: {additionalProperties: {$ref: "#/definitions/hidden"}},
      tls: {properties: {privateKey: {type: string}}}}}`) + "secret_parameters: [listedToken, tls]\n"
	stored := record.Values{Parameters: fixture.Object(t, `{"old_pwd":"x","size":1}`)}
	found := serviceOf(t, file).SecretByDefault(stored)
	fixture.Equal(t, []string{"adminPassword", "api_key", "old_pwd", "pin", "pins.*", "seed", "users.passwd"}, found)
	fixture.Equal(t, 0, len(serviceOf(t, file+"public_parameters: ['"+strings.Join(found, "', '")+"']").SecretByDefault(stored)))
}

func TestNoDashboardURLShowsASecret(t *testing.T) {
	svc := serviceOf(t, withSchema(`{}`)+"dashboard_url: https://example.com/?t=((parameters.token))\nparameter_rules: {pwd: only_increase}\nsecret_parameters: [missspelt]")
	fixture.Equal(t, "", svc.Dashboard(fixture.NewRecord("1"), record.Values{Parameters: map[string]any{"token": "x"}}))
	faults, doubts := (&Catalog{Services: []*Service{svc}}).Review()
	for _, want := range []string{"must not show the secret parameter token; if it is no secret, list it under public_parameters", "parameter_rules.pwd: a secret parameter has no order", "the parameter missspelt"} {
		if said := fmt.Sprint(faults, doubts); !strings.Contains(said, want) {
			t.Errorf("the review lacks %q: %s", want, said)
		}
	}
}
