package fleet

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Trailer is the key of a line at the end of a commit's message. The trailers
// say who asked for what, and how it ended, for longer than a record remembers.
type Trailer string

// The trailers, each with the words that follow it.
const (
	ByTrailer         Trailer = "By"         // "operator" NAME, "platform" NAME LOGIN [USER], or "epoq" [LOOP]
	EpoqTrailer       Trailer = "Epoq"       // of the record's latest operation
	OperationTrailer  Trailer = "Operation"  // EPOQ KIND ORIGIN, of one that the commit begins
	ChangesTrailer    Trailer = "Changes"    // NAME or NAME=VALUE, for each thing that is changed
	OutcomeTrailer    Trailer = "Outcome"    // EPOQ STATE, of an operation
	BindingTrailer    Trailer = "Binding"    // ID and a BindingState
	CallTrailer       Trailer = "Call"       // NUMBER [STATUS], of a tenant's call through a proxy
	RunTrailer        Trailer = "Run"        // ID
	DeploymentTrailer Trailer = "Deployment" // NAME, by which a pipeline's commits know the instance
	RolloutTrailer    Trailer = "Rollout"    // ID
	ReportTrailer     Trailer = "Report"     // the ID of the instance on which a command reports
)

// A BindingState is what a commit makes of a binding.
type BindingState string

// The states of a binding.
const (
	Binding   BindingState = "binding"
	Bound     BindingState = "bound"
	Unbinding BindingState = "unbinding"
	Unbound   BindingState = "unbound"
)

// AddTo ends a commit's message with the trailer. The words are percent-encoded,
// so none can say "[skip ci]", begin a line or reach a terminal. Empty words are left out.
func (t Trailer) AddTo(change *gitstore.Change, words ...string) {
	line := string(t) + ":"
	for _, word := range words {
		if word != "" {
			line += " " + url.PathEscape(word)
		}
	}
	message := strings.TrimRight(change.Message, "\n")
	if !strings.Contains(message, "\n") { // it is only a subject
		message += "\n"
	}
	change.Message = message + "\n" + line + "\n"
}

// ParseTrailer reads a line that AddTo has written. The words are nil for any other line.
func ParseTrailer(line string) (Trailer, []string) {
	key, rest, found := strings.Cut(line, ": ")
	if !found {
		return "", nil
	}
	var words []string
	for encoded := range strings.FieldsSeq(rest) {
		word, err := url.PathUnescape(encoded)
		if err != nil {
			return "", nil
		}
		words = append(words, word)
	}
	return Trailer(key), words
}

// Together returns one commit for several changes, with the subject and the trailers of each as a paragraph.
func Together(subject string, changes []gitstore.Change) gitstore.Change {
	if len(changes) == 1 {
		return changes[0]
	}
	all := gitstore.Change{Message: subject + "\n"}
	for _, change := range changes {
		all.Add(change)
		all.Message += "\n" + strings.Replace(change.Message, "\n\n", "\n", 1)
	}
	return all
}

// Signed returns a commit that names the caller. The Fleet signs all that it commits.
func (c Caller) Signed(change gitstore.Change) gitstore.Change {
	switch {
	case change.Message == "":
	case c.Platform != "":
		ByTrailer.AddTo(&change, "platform", c.Platform, c.Username, c.User)
	case c.Operator != "":
		ByTrailer.AddTo(&change, "operator", c.Operator)
	default:
		ByTrailer.AddTo(&change, "epoq", c.Loop)
	}
	return change
}

// CallerIn returns the caller that the words of a ByTrailer name.
func CallerIn(words []string) (Caller, error) {
	var padded [4]string
	copy(padded[:], words)
	switch padded[0] {
	case "platform":
		return Caller{Platform: padded[1], Username: padded[2], User: padded[3]}, nil
	case "operator":
		return Caller{Operator: padded[1]}, nil
	case "epoq":
		return Caller{Loop: padded[1]}, nil
	}
	return Caller{}, fmt.Errorf("%q is no kind of caller", padded[0])
}

// addOutcomes names the outcomes that a new record may be the first to have:
// a failure is often recorded only when the next operation begins.
func addOutcomes(change *gitstore.Change, rec *record.Record) {
	for _, op := range rec.Operations[max(0, len(rec.Operations)-2):] {
		if op.Outcome != "" {
			OutcomeTrailer.AddTo(change, op.Epoq.String(), string(op.Outcome))
		}
	}
}
