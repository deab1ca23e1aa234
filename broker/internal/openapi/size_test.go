package openapi_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// withBody returns a document whose one operation takes the schema top.
func withBody(schemas string) []byte {
	return []byte(`openapi: 3.0.3
info: {title: Admin, version: "1"}
paths: {/a: {post: {requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/top"}}}}, responses: {default: {description: Any}}}}}
components: {schemas: {` + strings.ReplaceAll(schemas, "#/", "#/components/schemas/") + "}}\n")
}

func TestADocumentPastALimitIsRefused(t *testing.T) {
	doubling := "d0: {}"
	for n := range 40 {
		doubling += fmt.Sprintf(`, d%d: {allOf: [{$ref: "#/d%d"}, {$ref: "#/d%[2]d"}]}`, n+1, n)
	}
	for want, schemas := range map[string]string{
		"more than 100000 steps": doubling + `, top: {$ref: "#/d40"}`,
		"limit of 1 MiB":         "top: {description: " + strings.Repeat("x", 1<<20) + "}",
	} {
		if _, err := openapi.Parse(withBody(schemas)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func TestABodyThatWouldTakeTooLongToJudgeIsRefused(t *testing.T) {
	const branch = `{properties: {op: {enum: [%s]}, arg: {$ref: "#/top"}}}`
	d, err := openapi.Parse(withBody("top: {oneOf: [" + fmt.Sprintf(branch, "not") + ", " + fmt.Sprintf(branch, "any") + "]}"))
	if err != nil {
		t.Fatal(err)
	}
	for depth, want := range map[int]string{8: "<nil>", 18: "more than 100000 steps"} {
		body := strings.Repeat(`{"op":"not","arg":`, depth) + `{"op":"not"}` + strings.Repeat("}", depth)
		_, _, err := d.Admit(t.Context(), openapi.Request{Method: http.MethodPost, Steps: []string{"a"}, ContentType: "application/json", Body: []byte(body)})
		got := fmt.Sprint(err)
		if refusal, ok := errors.AsType[*lifecycle.Refusal](err); ok {
			got = refusal.Description
		}
		if !strings.Contains(got, want) {
			t.Errorf("at depth %d got %.200q, want %q", depth, got, want)
		}
	}
}
