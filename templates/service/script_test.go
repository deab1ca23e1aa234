package service_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/templates/service"
)

func TestAValueStaysTextWhereverAScriptHasIt(t *testing.T) {
	const value = "a  b * $(echo c) `echo d` 'e' \"f\" \\ ${g} ((x)) é\n;exit 1"
	for _, script := range []service.Script{
		`printf '<%s>' ((x))`,
		`printf '<%s>' "((x))"`,
		`printf '<%s>' '((x))'`,
		`printf %s '<((x))>'`,
		`printf %s "$(printf '<%s>' ((x)))"`,
		`y=((x)); printf '<%s>' "$y"; for ((i = 0; i < $(( 1 - 1 )); i++)); do echo; done`,
		"head -c -1 <<END\n<((x))>\nEND",
	} {
		text, err := script.With(map[string]any{"x": value})
		if err != nil {
			t.Fatal(script, err)
		}
		if got, err := exec.CommandContext(t.Context(), "bash", "-ec", text).CombinedOutput(); err != nil || string(got) != "<"+value+">" {
			t.Errorf("%s gives %q, %v", script, got, err)
		}
	}
}

func TestMistakesInBackups(t *testing.T) {
	const (
		own      = "model: db\nalias: d\n"
		child    = "parent: {services: [db]}\n"
		offering = "\ncatalog: {id: s, name: s, description: S, bindable: false, plans: [{id: p, name: p, description: P}]}"
		commands = "backups: {machine: db/first, restore: cat, backup: "
	)
	for file, want := range map[string]string{
		own + "backups: true":                          "",
		own + "backups:":                               "backups: is empty",
		own + "backups: {keep: {daily: 0}}":            "backups.keep",
		own + "backups: {schedule: nightly}":           "backups.schedule",
		own + "backups: {spread: 1h}":                  "needs a schedule",
		own + "backups: {machine: db/first}":           "only for the commands",
		own + "backups: {machine: db, backup: dump}":   "backups.restore: is required",
		own + "backups: {backup: dump, restore: load}": "backups.machine",
		own + commands + `"dump 'x"}`:                  "no command for bash",
		own + commands + `"dump $((n))"}`:              "may be arithmetic",
		own + commands + `"cat <<'E'\n((x))\nE"}`:      "takes no value",
		own + commands + "dump ((database.name))}":     "needs the key database",
		own + commands + "dump ((context.nothing))}":   "has no value",
		child + commands + "dump ((database.nmae))}":   "is not known",
		child + commands + "dump ((database.name))}":   "both commands must use",
	} {
		_, err := service.Parse("services/s.yml", []byte(file+offering))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", file, err, want)
		}
	}
}
