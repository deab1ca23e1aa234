package completion

import (
	"fmt"
	"strings"
	"testing"
)

func TestAReportsStepKeepsItsSpelling(t *testing.T) {
	for text, want := range map[string]Step{
		"deploy":                       DeployStep,
		"delete":                       DeleteStep,
		"upload release redis/16.0.0":  {Kind: UploadTask, Name: "release redis/16.0.0"},
		"errand 1 smoke-tests":         {ErrandTask, 1, "smoke-tests"},
		"errand 12 a name with spaces": {ErrandTask, 12, "a name with spaces"},
		"pre-upgrade 2 backup":         {PreUpgradeTask, 2, "backup"},
		"errand 01 smoke-tests":        {Kind: UnknownTask, Name: "errand 01 smoke-tests"},
		"errand smoke-tests":           {Kind: UnknownTask, Name: "errand smoke-tests"},
		"deploy twice":                 {Kind: UnknownTask, Name: "deploy twice"},
		"unknown":                      {Kind: UnknownTask, Name: "unknown"},
		"":                             {},
	} {
		key := fmt.Sprintf(`"step": %q`, text)
		report, err := ParseReport([]byte(`{"format": 1, "epoq": "1.1700000000", "action": "deploy", "state": "failed", ` + key + "}"))
		if err != nil || report.Step != want {
			t.Errorf("%q is read as %#v, %v", text, report.Step, err)
		}
		written, err := report.Encode()
		if err != nil || strings.Contains(string(written), key) != (text != "") {
			t.Errorf("%q is written as %s, %v", text, written, err)
		}
	}
}
