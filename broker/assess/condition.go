package assess

import (
	"fmt"
	"slices"
	"strings"
)

// A Condition is something that is wrong with an instance. It quotes no parameter.
type Condition struct {
	Kind   Kind
	Detail string
	Advice
}

// String says what is wrong and what to do, with commands between backquotes.
func (c Condition) String() string { return sentences(c.Detail, c.Advice.String()) }

// Advice is what an operator can do.
type Advice struct {
	// ByHand is what no command of Epoq's does.
	ByHand string
	// Remedies are commands, each of which would be accepted now.
	Remedies []Remedy
	// Further is what comes after a remedy, or after another step by hand. Its commands are not for now.
	Further string
}

func (a Advice) String() string {
	texts := []string{a.ByHand}
	for _, remedy := range a.Remedies {
		texts = append(texts, remedy.String())
	}
	if slices.ContainsFunc(a.Remedies, Remedy.deploys) {
		texts = append(texts, "With --dry-run, a command only shows the differences.")
	}
	return sentences(append(texts, a.Further)...)
}

func advise(byHand string, remedies ...[]Remedy) Advice {
	return Advice{ByHand: byHand, Remedies: slices.Concat(remedies...)}
}

func byHandf(format string, args ...any) Advice { return Advice{ByHand: fmt.Sprintf(format, args...)} }

func sentences(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), " ")
}
