package manifests_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/manifests"
)

func TestVariablesThatADeployWouldLeaveStale(t *testing.T) {
	const (
		leaf     = "type: certificate, options: {ca: ca, alternative_names: [a]}"
		renamed  = "type: certificate, options: {ca: ca, alternative_names: [a, secret]}"
		longer   = "type: certificate, options: {ca: ca, alternative_names: [a], duration: 730}"
		converge = ", update_mode: converge"
	)
	read := func(keys, rest string) manifests.Declarations {
		d, err := manifests.ReadDeclarations(fmt.Appendf(nil, "variables: [{name: v, %s}]\n%s", keys, rest))
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	for _, c := range []struct{ before, after, rest, want string }{
		{leaf, leaf, "", ""},
		{leaf, leaf + converge, "", ""},
		{leaf, renamed, "", "of alternative_names: give it `update_mode: converge` to have its CA issue"},
		{leaf + converge, renamed, "", "of alternative_names"},
		{leaf, renamed + converge, "", ""},
		{leaf, renamed, "features: {converge_variables: true}", ""},
		{leaf, renamed + ", update_mode: overwrite", "", ""},
		{leaf, renamed + ", update_mode: no-overwrite", "", ""},
		{leaf, renamed + converge + ", update: {strategy: on-stemcell-change}", "", "update.strategy"},
		{leaf, longer + converge, "", "does not compare durations"},
		{leaf, leaf + ", consumes: {alternative_name: {from: db}}", "", "of consumes"},
		{leaf, "type: password" + converge, "", "new name"},
		{"type: certificate, options: {is_ca: true}", "type: certificate, options: {is_ca: true, common_name: x}", "", "breaks every app"},
		{"type: password", "type: password, options: {length: 40}", "", "bound again"},
		{"type: password, options: ((/a))", "type: password, options: ((/a))", "features: ((/features))", ""},
		{"type: password, options: ((/a))", "type: password, options: ((/b))", "", "of options"},
		{"type: password, options: {}", "type: password", "", ""},
	} {
		stale := read(c.after, c.rest).StaleAfter(read(c.before, ""))
		if got := fmt.Sprint(stale); (len(stale) == 0) != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("from %s to %s: %s, want %q", c.before, c.after, got, c.want)
		}
	}
	if stale := read(leaf, "").StaleAfter(manifests.Declarations{}); stale != nil {
		t.Errorf("a new variable: %v", stale)
	}
	if _, err := manifests.ReadDeclarations([]byte("variables: [*secret]")); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a broken manifest: %v", err)
	}
}
