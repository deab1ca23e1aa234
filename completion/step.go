package completion

import (
	"fmt"
	"strconv"
	"strings"
)

// A Step is one director task, or one transfer, of the built-in pipeline's work. The zero Step is none.
//
// Its text is stored in reports, and is part of the context id by which a worker
// finds the task of another's claim. So the spelling must never change.
type Step struct {
	Kind TaskKind
	// Number counts an errand's place in its list from 1, since a list may name it twice.
	Number int
	// Name is the errand, what is uploaded ("release redis/16.0.0"), or all the text of an unknown step.
	Name string
}

// A TaskKind is what a step asks of the director.
type TaskKind string

// The kinds of task.
const (
	PreUpgradeTask TaskKind = "pre-upgrade" // an errand before a deploy
	UploadTask     TaskKind = "upload"
	DeployTask     TaskKind = "deploy"
	ErrandTask     TaskKind = "errand" // after a deploy, before a delete, or as a run
	DeleteTask     TaskKind = "delete"
	// A pipeline does these two itself, through the director's SSH.
	BackupTask  TaskKind = "backup"
	RestoreTask TaskKind = "restore"
	// UnknownTask is of a step that a newer Epoq or another CI has written.
	UnknownTask TaskKind = "unknown"
)

var (
	// DeployStep posts the manifest.
	DeployStep = Step{Kind: DeployTask}
	// DeleteStep deletes a deployment whose pre_delete errands have all passed.
	DeleteStep = Step{Kind: DeleteTask}
)

// IsZero reports whether s is no step.
func (s Step) IsZero() bool { return s == Step{} }

// IsErrand reports whether the step runs the errand s.Name.
func (s Step) IsErrand() bool { return s.Kind == ErrandTask || s.Kind == PreUpgradeTask }

// IsTransfer reports whether the step moves an instance's data, and so is no task of the director's.
func (s Step) IsTransfer() bool { return s.Kind == BackupTask || s.Kind == RestoreTask }

func (s Step) String() string {
	switch s.Kind {
	case ErrandTask, PreUpgradeTask:
		return fmt.Sprintf("%s %d %s", s.Kind, s.Number, s.Name)
	case UploadTask:
		return fmt.Sprintf("%s %s", s.Kind, s.Name)
	case UnknownTask:
		return s.Name
	}
	return string(s.Kind)
}

// MarshalText returns the step as a report spells it.
func (s Step) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads any text, and MarshalText gives the same text back.
func (s *Step) UnmarshalText(text []byte) error {
	*s = parseStep(string(text))
	if s.String() != string(text) {
		*s = Step{Kind: UnknownTask, Name: string(text)}
	}
	return nil
}

// parseStep returns the only step that may be spelled as text.
func parseStep(text string) Step {
	word, rest, _ := strings.Cut(text, " ")
	switch kind := TaskKind(word); kind {
	case DeployTask, DeleteTask, BackupTask, RestoreTask:
		return Step{Kind: kind}
	case UploadTask:
		return Step{Kind: kind, Name: rest}
	case ErrandTask, PreUpgradeTask:
		digits, name, _ := strings.Cut(rest, " ")
		if number, err := strconv.Atoi(digits); err == nil {
			return Step{kind, number, name}
		}
	}
	return Step{}
}
