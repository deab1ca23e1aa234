// Package disks tells what a change of manifest does to a deployment's data. It
// fails closed: what it cannot read or resolve is a loss too, with its cause.
package disks

import (
	"fmt"
	"slices"
	"strings"
)

// A Kind is one way in which data can be lost.
type Kind string

// The kinds.
const (
	// Emptied: the director orphans a disk, and gives an empty one or none.
	Emptied Kind = "emptied"
	// Smaller: it copies the data to a smaller disk.
	Smaller Kind = "smaller"
	// UnknownSize: it copies the data to a disk whose size only the cloud config knows.
	UnknownSize Kind = "unknown size"
	// FewerNodes: it deletes some instances, and the others keep their disks.
	FewerNodes Kind = "fewer nodes"
	// UnknownZones: it deletes the instances of a zone. The others keep their disks only
	// if there are enough in the other zones, which only the director knows.
	UnknownZones Kind = "unknown zones"
	// OlderRelease: the data stays, under software that may not be able to read it.
	OlderRelease Kind = "older release"
	// Unresolved: a disk depends on variables that only the director's CredHub has.
	Unresolved Kind = "unresolved"
	// Unknown: the change cannot be judged, for another reason.
	Unknown Kind = "unknown"
)

// A Loss is one way in which a change may lose data.
type Loss struct {
	Kind Kind
	// Group is the instance group, or empty for the whole deployment. Change says what
	// becomes of it, with no value that may be a tenant's: "shrinks its persistent disk".
	Group, Change string
	// From and To are the values, where there are any.
	From, To string
	// Variables are those that an Unresolved loss depends on. Unchanged says that both
	// manifests have the same text there, so that only a new value can do harm.
	Variables []string
	Unchanged bool
}

// CannotTell returns the loss that stands for a check that could not be made.
func CannotTell(format string, args ...any) Loss {
	return Loss{Kind: Unknown, Change: "what it does to the disks cannot be told, since " + fmt.Sprintf(format, args...)}
}

func (l Loss) String() string {
	text := l.Change
	if l.Group != "" {
		text = "the instance group " + l.Group + " " + text
	}
	if l.From != "" && l.To != "" {
		text += fmt.Sprintf(" (from %s to %s)", l.From, l.To)
	}
	if len(l.Variables) > 0 {
		text += " " + spelled(l.Variables)
	}
	return text
}

func spelled(variables []string) string { return "((" + strings.Join(variables, ")), ((") + "))" }

// Losses are all that one change may lose. None means that it is safe.
type Losses []Loss

// String lists them, each once.
func (ls Losses) String() string {
	var texts []string
	for _, l := range ls {
		if !slices.Contains(texts, l.String()) {
			texts = append(texts, l.String())
		}
	}
	return strings.Join(texts, "; ")
}

// Has reports whether any is of a kind.
func (ls Losses) Has(kind Kind) bool {
	return slices.ContainsFunc(ls, func(l Loss) bool { return l.Kind == kind })
}

// Contains reports whether one of them is the same loss.
func (ls Losses) Contains(loss Loss) bool {
	return slices.ContainsFunc(ls, func(l Loss) bool { return l.String() == loss.String() })
}

// Listable returns those that an operator allows by listing a change of plan. None leaves an empty disk.
// zonesAreChecked says that the change will be judged again by the director's machines.
func (ls Losses) Listable(zonesAreChecked bool) Losses {
	listable := ls.Without(Emptied, OlderRelease, Unresolved, Unknown)
	if zonesAreChecked {
		return listable
	}
	return listable.Without(UnknownZones)
}

// ForTenant lists them without the causes of a check that could not be made, which are the operator's business.
func (ls Losses) ForTenant() string {
	told := ls.Without(Unknown, Unresolved)
	if len(told) < len(ls) {
		told = append(told, Loss{Change: "what it does to the disks cannot be told"})
	}
	return told.String()
}

// Without returns those that are of none of the kinds.
func (ls Losses) Without(kinds ...Kind) Losses {
	return ls.Except(func(l Loss) bool { return slices.Contains(kinds, l.Kind) })
}

// Except returns those that do not match.
func (ls Losses) Except(match func(Loss) bool) Losses {
	return slices.DeleteFunc(slices.Clone(ls), match)
}

// WithoutValues returns them with no sizes, counts or zones, which may be a tenant's or CredHub's.
func (ls Losses) WithoutValues() Losses {
	bare := slices.Clone(ls)
	for n := range bare {
		bare[n].From, bare[n].To = "", ""
	}
	return bare
}

// Variables returns the names that the Unresolved ones depend on, sorted.
func (ls Losses) Variables() (names []string) {
	for _, l := range ls {
		names = append(names, l.Variables...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
