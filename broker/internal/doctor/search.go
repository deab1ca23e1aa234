package doctor

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/epoq-broker/epoq/broker/internal/describe"
)

// A short word would be found by chance in one GUID or another.
const (
	shortestStartOfGUID = 4
	shortestPartOfGUID  = 8
)

// A search is its words, folded.
type search []string

func searchFor(text string) search { return strings.Fields(fold(text)) }

// fold makes equal the texts that differ only in case, or in how their letters are composed.
func fold(text string) string {
	if utf8.RuneCountInString(text) == len(text) {
		return strings.ToLower(text)
	}
	return norm.NFKC.String(cases.Fold().String(norm.NFKD.String(text)))
}

func (s search) finds(i *describe.Instance) bool {
	if len(s) == 0 {
		return true
	}
	texts := []string{i.Name, i.Service, i.Plan, i.OrganizationName + "/" + i.SpaceName, i.Version, i.Stemcell}
	var guids []string
	for _, id := range []string{i.InstanceID, i.Deployment, i.Organization, i.Space} {
		if describe.EndsInGUID(id) {
			guids = append(guids, fold(id))
		} else {
			texts = append(texts, id)
		}
	}
	text := fold(strings.Join(texts, " "))
	for _, word := range s {
		inGUID := slices.ContainsFunc(guids, func(guid string) bool { return matchesGUID(word, guid) })
		if !inGUID && !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

func matchesGUID(word, guid string) bool {
	if len(word) >= shortestPartOfGUID {
		return strings.Contains(guid, word)
	}
	return len(word) >= shortestStartOfGUID && strings.HasPrefix(guid, word)
}

// rank puts first the instances whose name or id is what was searched for, then those whose name has it.
func (s search) rank(found []*describe.Instance) []*describe.Instance {
	if len(s) == 0 {
		return found
	}
	whole := strings.Join(s, " ")
	var exact, named, rest []*describe.Instance
	for _, i := range found {
		switch name := fold(i.Name); {
		case name == whole || strings.EqualFold(i.InstanceID, whole):
			exact = append(exact, i)
		case strings.Contains(name, whole):
			named = append(named, i)
		default:
			rest = append(rest, i)
		}
	}
	return append(found[:0], slices.Concat(exact, named, rest)...)
}
