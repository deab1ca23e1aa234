package journal

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// A book collects entries, and finds those that a later commit ends.
type book struct {
	entries []*Entry
	byKey   map[key]*Entry
}

// A key has an instance's id, or a rollout's service, and what tells its entries of one kind apart.
type key struct {
	kind        kind
	subject, id string
}

func (b *book) add(e Entry) *Entry {
	b.entries = append(b.entries, &e)
	return &e
}

// begin adds an entry that ends later, unless it is known already.
func (b *book) begin(k key, e Entry) *Entry {
	if b.byKey[k] == nil {
		e.kind, e.Result = k.kind, Unknown
		b.byKey[k] = b.add(e)
	}
	return b.byKey[k]
}

// end does nothing for an entry that began before the first commit that was read.
func (b *book) end(k key, result Result) {
	if e := b.byKey[k]; e != nil {
		e.Result = result
	}
}

// A section is what a commit says of one instance or rollout: a subject, and the trailers after it.
type section struct {
	service, verb, instanceID string
	trailers                  map[fleet.Trailer][]string
}

func (s section) word(t fleet.Trailer, n int) string {
	if n >= len(s.trailers[t]) {
		return ""
	}
	return s.trailers[t][n]
}

var (
	subjectLine = regexp.MustCompile(`^(.+?) broker: (.+?)(?: of)? (?:instance id=(\S+)|rollout)$`)
	ownerLine   = regexp.MustCompile(`(?m)^(\S+): (.+)$`)
)

// sectionsOf also returns the last paragraph's trailers, which are about the whole commit.
func sectionsOf(message string) (sections []section, whole section) {
	for line := range strings.Lines(strings.TrimSpace(message)) {
		line = strings.TrimSuffix(line, "\n")
		if line == "" || whole.trailers == nil {
			whole.trailers = map[fleet.Trailer][]string{}
		}
		if match := subjectLine.FindStringSubmatch(line); match != nil {
			sections = append(sections, section{match[1], match[2], match[3], map[fleet.Trailer][]string{}})
			continue
		}
		trailer, words := fleet.ParseTrailer(line)
		whole.trailers[trailer] = words
		if n := len(sections) - 1; n >= 0 {
			sections[n].trailers[trailer] = append(sections[n].trailers[trailer], words...)
		}
	}
	return sections, whole
}

// read adds what one commit of the broker's says. It passes over a person's.
func (b *book) read(commit gitstore.Commit) {
	sections, whole := sectionsOf(commit.Message)
	e := Entry{Time: commit.Time, Commit: commit.ID, Who: nobodyKnown, Result: Done}
	if caller, err := fleet.CallerIn(whole.trailers[fleet.ByTrailer]); err == nil {
		e.Who = whoIs(caller)
	}
	for _, s := range sections {
		if s.instanceID == "" {
			b.readRollout(e, s)
		} else {
			b.readInstance(e, s, whole.word(fleet.RolloutTrailer, 0))
		}
	}
	subject, body, _ := strings.Cut(commit.Message, "\n\n")
	switch {
	case len(sections) > 0, strings.HasPrefix(subject, "Confirm that "):
	case whole.trailers[fleet.ReportTrailer] != nil:
		e.InstanceID, e.Action, e.Detail = whole.word(fleet.ReportTrailer, 0), "report", strings.TrimPrefix(subject, "Report ")
		b.add(e)
	case subject == fleet.OwnersSubject:
		owners, _, _ := strings.Cut(body, "\nBy: ")
		for _, match := range ownerLine.FindAllStringSubmatch(owners, -1) {
			e.InstanceID, e.Action, e.Detail = match[1], "set owner", match[2]
			b.add(e)
		}
	case e.Who.Kind == "operator", strings.HasPrefix(subject, "Start the rollouts of "):
		e.Action = strings.TrimSpace(subject)
		b.add(e)
	}
}

var rolloutAfter = map[string]record.RolloutState{
	"pause": record.RolloutPaused, "resume": record.RolloutRunning, "abort": record.RolloutAborted, "stop": record.RolloutStopped, "finish": record.RolloutFinished,
}

func (b *book) readRollout(e Entry, s section) {
	e.Service, e.Action, e.Detail, e.ID = s.service, s.verb+" rollout", changesIn(s), s.word(fleet.RolloutTrailer, 0)
	k := key{rollout, s.service, e.ID}
	if s.verb == "start" {
		b.begin(k, e)
	} else if state, isNews := rolloutAfter[s.verb]; isNews {
		b.add(e)
		b.end(k, Result(state))
	}
}

func changesIn(s section) string {
	return strings.ReplaceAll(strings.Join(s.trailers[fleet.ChangesTrailer], ", "), "=", " ")
}

var operationAfter = map[record.BackupReason]string{record.BeforeUpgrade: "upgrade", record.BeforeDestructive: "change", record.BeforeDelete: "delete"}

func (b *book) readInstance(e Entry, s section, rolloutID string) {
	e.InstanceID, e.Action, e.deployment = s.instanceID, s.verb, s.word(fleet.DeploymentTrailer, 0)
	first, rest, _ := strings.Cut(s.verb, " ")
	switch {
	case s.trailers[fleet.OperationTrailer] != nil:
		e.ID, e.Detail = s.word(fleet.OperationTrailer, 0), changesIn(s)
		e.Action = actionOf(s.word(fleet.OperationTrailer, 1), s.word(fleet.OperationTrailer, 2))
		b.begin(key{operation, e.InstanceID, e.ID}, e)
	case s.trailers[fleet.BindingTrailer] != nil:
		e.Detail = s.word(fleet.BindingTrailer, 0)
		b.readBinding(e, fleet.BindingState(s.word(fleet.BindingTrailer, 1)))
	case s.trailers[fleet.CallTrailer] != nil:
		e.Action, e.Detail = first, rest
		b.readCall(e, s)
	case s.trailers[fleet.RunTrailer] != nil && first == "request":
		e.Action, e.Detail, e.ID = "run", strings.TrimSpace(rest+" "+strings.ReplaceAll(changesIn(s), ",", "")), s.word(fleet.RunTrailer, 0)
		e.awaitedBy = operationAfter[record.BackupReason(s.word(fleet.ChangesTrailer, 0))]
		b.begin(key{run, e.InstanceID, e.ID}, e)
	case s.trailers[fleet.RunTrailer] != nil && first == "cancel":
		e.Action, e.Detail, e.ID = first, rest, s.word(fleet.RunTrailer, 0)
		b.add(e)
		b.end(key{run, e.InstanceID, e.ID}, Result(completion.Cancelled))
	case slices.Contains([]record.Kind{record.Create, record.Update, record.Delete}, record.Kind(s.verb)):
		b.readUnsigned(e, s.word(fleet.EpoqTrailer, 0), rolloutID)
	case !isBookkeeping(s.verb):
		b.add(e)
	}
	for outcome := range slices.Chunk(s.trailers[fleet.OutcomeTrailer], 2) {
		b.end(key{operation, e.InstanceID, outcome[0]}, Result(outcome[len(outcome)-1]))
	}
}

// readUnsigned takes an operation from the subject alone, as COAB and earlier releases have it.
// A signed commit with such a subject and no OperationTrailer is a later step of one.
func (b *book) readUnsigned(e Entry, epoq, rolloutID string) {
	if e.Who != nobodyKnown {
		return
	}
	if rolloutID != "" {
		e.Who, e.Action = whoIs(fleet.Caller{Loop: "rollout"}), "upgrade"
	}
	switch e.ID = epoq; {
	case epoq != "":
		b.begin(key{operation, e.InstanceID, epoq}, e)
	case rolloutID != "":
		b.begin(key{rolloutStep, e.InstanceID, rolloutID}, e)
	default:
		e.Result = Unknown
		b.add(e)
	}
}

// readBinding pairs the commits of a bind, or of an unbind. One that turns into the other has failed.
func (b *book) readBinding(e Entry, state fleet.BindingState) {
	k := key{binding, e.InstanceID, e.Detail}
	e.Action = "bind"
	if state == fleet.Unbinding || state == fleet.Unbound {
		e.Action = "unbind"
	}
	if open := b.byKey[k]; open != nil && open.Action != e.Action {
		open.Result = failed
		delete(b.byKey, k)
	}
	b.begin(k, e).Result = inProgress
	if state == fleet.Bound || state == fleet.Unbound {
		b.end(k, succeeded)
		delete(b.byKey, k)
	}
}

func (b *book) readCall(e Entry, s section) {
	k := key{call, e.InstanceID, s.word(fleet.CallTrailer, 0)}
	const firstError = 400
	switch status, err := strconv.Atoi(s.word(fleet.CallTrailer, 1)); {
	case err != nil:
		delete(b.byKey, k) // an instance that is made anew counts from 1 again
		b.begin(k, e)
	case status < firstError:
		b.end(k, succeeded)
	default:
		b.end(k, failed)
	}
}

// isBookkeeping reports whether a commit only notes how far something has come that has its own entry.
func isBookkeeping(verb string) bool {
	steps := []lifecycle.Step{
		lifecycle.StartChild, lifecycle.CallNested, lifecycle.MakeDatabase, lifecycle.DropDatabase, lifecycle.StartDelete, lifecycle.Dismantle, lifecycle.RecordOutcome, lifecycle.PassTransfer,
		"call nested broker", "note answer of nested broker", "record timeout", "claim purge", "record a binding", "begin to unbind",
	}
	isStep := func(step lifecycle.Step) bool { return verb == strings.TrimSuffix(string(step), " of") }
	return slices.ContainsFunc(steps, isStep) || strings.HasPrefix(verb, "record the answer to ")
}

// resultLine is the subject with which a pipeline reports, in the secrets repository.
var resultLine = regexp.MustCompile(`^Report (succeeded|failed) (?:run (\S+) of .* on (\S+)|(?:deploy|delete) of (\S+) at epoq (\S+))\n`)

var requestInSecrets = regexp.MustCompile(` broker: cancel |\n` + string(fleet.ReportTrailer) + `: `)

// readReports ends the entries whose result is unknown with what pipelines have reported, and may add what was
// asked for in the secrets repository: the cancellations of runs, and `epoq report`.
func (b *book) readReports(commits []gitstore.Commit, withRequests bool) {
	open := map[key][]*Entry{}
	for _, e := range b.entries {
		if k := (key{kind: e.kind, id: e.ID}); e.Result == Unknown {
			open[k] = append(open[k], e)
		}
	}
	for _, commit := range commits {
		if withRequests && requestInSecrets.MatchString(commit.Message) {
			b.read(commit)
		}
		match := resultLine.FindStringSubmatch(commit.Message)
		if match == nil {
			continue
		}
		k, deployment := key{kind: run, id: match[2]}, match[3]
		if deployment == "" {
			k, deployment = key{kind: operation, id: match[5]}, match[4]
		}
		for _, e := range open[k] {
			if e.deployment == deployment || e.deployment == "" && strings.HasSuffix(deployment, "_"+e.InstanceID) {
				e.Result = Result(match[1])
			}
		}
	}
}
