package openapi_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

const document = `openapi: 3.0.3
info: {title: Admin, version: "1"}
paths:
  /backups/{id}/restores:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    post:
      summary: Restore
      parameters: [{name: dry_run, in: query, schema: {type: boolean}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              required: [mode]
              properties:
                mode: {type: string, enum: [full, "1"], default: full}
                limit: {type: integer, maximum: 9007199254740999}
                key: {type: string, format: password}
                logins: {type: array, items: {properties: {pin: {type: string, writeOnly: true}}}}
                id: {type: string, readOnly: true}
      responses: &ok {default: {description: Any}}
  /settings:
    put:
      requestBody: {required: true, content: {application/json: {schema: {type: array, items: {type: string}}}}}
      responses: *ok
    get: {responses: *ok}
  /uploads:
    post:
      requestBody: {required: true, content: {application/zip: {}}}
      responses: *ok
`

func TestFormsMakeRequestsThatTheDocumentAdmits(t *testing.T) {
	d, err := openapi.Parse([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	forms, outline := d.Forms(), ""
	for _, form := range forms {
		outline += form.Summary + ":"
		for _, field := range form.Fields {
			outline += fmt.Sprintf(" %s=%s", field.Key(), field.Control)
		}
		outline += "\n"
	}
	if want := "GET /settings:\nRestore: query.dry_run=choice path.id=text body.mode=choice body.key=password body.limit=number body.logins=json\nPUT /settings: body.=json\n"; outline != want {
		t.Fatalf("the forms are:\n%s", outline)
	}
	for _, c := range []struct {
		form       int
		sent, want string
	}{
		{1, `path.id=b1&body.mode=1&body.limit=9007199254740993&query.dry_run=true&body.id=x&other=x`, `/backups/b1/restores?dry_run=true {"limit":9007199254740993,"mode":"1"}`},
		{1, `path.id=b1&body.mode=full&body.key=+a"b+&body.logins=[{"pin":"7"}]`, `{"key":" a\"b ","logins":[{"pin":"7"}],"mode":"full"} Restore (Id: b1, Mode: full)`},
		{1, `path.id=../x&body.mode=full`, "Id may have only"},
		{1, `path.id=b1`, "Mode is required"},
		{1, `path.id=b1&body.mode=other`, "does not fit"},
		{1, `path.id=b1&body.mode=full&body.limit=1,"id":2`, "not a valid number"},
		{2, `body.=["a"]`, `/settings ["a"]`},
	} {
		values, err := url.ParseQuery(c.sent)
		if err != nil {
			t.Fatal(err)
		}
		var target string
		var body []byte
		request, err := forms[c.form].Fill(values)
		if err == nil {
			target, body, err = d.Admit(t.Context(), request)
		}
		got, refused := lifecycle.Reason(err)
		if !refused {
			got = fmt.Sprintf("%s %s %s", target, body, forms[c.form].Describe(values))
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.sent, got, c.want)
		}
	}
}
