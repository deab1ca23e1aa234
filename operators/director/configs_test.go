package director

import (
	"fmt"
	"strings"
	"testing"
)

func TestConfigChanges(t *testing.T) {
	for diff, want := range map[string]string{
		"": "[]",
		" vm_types:\n - name: small\n   cloud_properties:\n-    name: old\n+    name: new\n \n+- cloud_properties: {}\n+  name: '2'": "[vm_types/small vm_types/2]",
		"+vm_extensions:\n+- name: lb\n+  cloud_properties: {}\n compilation:\n-  workers: 1\n+  workers: 2":                         "[vm_extensions/lb compilation]",
		" networks:\n - name: default\n   subnets:\n   - range: 10.0.0.0/24\n+    name: inner":                                       "[networks/default]",
		"+tags: {}\n addons:\n-- jobs: []": "[tags addons]",
	} {
		var lines [][2]string
		for line := range strings.Lines(diff) {
			lines = append(lines, [2]string{strings.TrimSuffix(line[1:], "\n"), map[byte]string{'+': "added", '-': "removed"}[line[0]]})
		}
		if got := fmt.Sprint(configChanges(lines)); got != want {
			t.Errorf("%s\ngot %s, want %s", diff, got, want)
		}
	}
}
