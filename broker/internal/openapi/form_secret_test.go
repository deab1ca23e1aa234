package openapi

import (
	"net/url"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

func TestAFormsDescriptionHasNoPasswordOfAnyName(t *testing.T) {
	form := Form{Summary: "Add a user", Fields: []Field{
		fieldOf("body", "name", openapi3.NewStringSchema().NewRef(), true),
		fieldOf("body", "maxTokens", openapi3.NewIntegerSchema().NewRef(), true),
		fieldOf("query", "db_pass", openapi3.NewStringSchema().NewRef(), true),
		fieldOf("body", "more", openapi3.NewObjectSchema().NewRef(), true),
	}}
	sent := url.Values{"body.name": {"ann"}, "body.maxTokens": {"5"}, "query.db_pass": {"HUSH"}, "body.more": {`{"ldap":{"pwd":"HUSH"}}`}}
	if got := form.Describe(sent); got != "Add a user (Name: ann, MaxTokens: 5)" {
		t.Errorf("the description is %q", got)
	}
	if form.Fields[2].Control != Password {
		t.Errorf("a password is asked for as %s", form.Fields[2].Control)
	}
}
