package dashboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/internal/web"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

const (
	// callTimeout is longer than it can take to record a call, make it and record its answer.
	callTimeout = time.Minute
	// listTimeout is how long a page waits for all the operations that it calls by itself.
	listTimeout = 10 * time.Second
	// afterCallRefresh is how often, in seconds, a page calls them again while a call is news, since one may show its end.
	afterCallRefresh = 15
)

// A proxy is one of an instance's extensions, with the forms that its document makes.
type proxy struct {
	subject
	target   extension.Target
	document *openapi.Document
}

// A proxyView is a proxy's page.
type proxyView struct {
	heading
	Title, Description string
	// Outcome is what became of the visitor's form, or else of a recent one, if that may have changed something.
	Outcome *outcome
	Panels  []panel
	// Suggestions are values for fields, by the Ref of their schema.
	Suggestions map[string][]string
}

type outcome struct {
	event
	// Repeat says that the form had been sent before, and that nothing more was done.
	Repeat bool
	Answer *answer
}

// A panel is one operation: its form, and the answer if it only reads and has been called.
type panel struct {
	openapi.Form
	// Values are by a field's Key.
	Values map[string]string
	Answer *answer
}

// proxyOf is only for those who manage the instance, since an answer may show what an auditor must not see.
func (s *Site) proxyOf(x visit) (p proxy, err error) {
	if p.subject, err = s.look(x); err != nil {
		return p, err
	}
	e, err := p.extension(x.request.PathValue("extension"), true)
	if err != nil {
		return p, err
	}
	if !x.Manage {
		return p, onlyReader.linking("Back to the instance", pathOf(x.id))
	}
	if p.target, err = extension.Of(p.view, p.Instance, e.Name()); err != nil {
		return p, err
	}
	p.document, err = extension.Document(p.view.Models, p.service, e)
	return p, err
}

func (s *Site) showProxy(x visit) error { return s.writeProxy(x, nil, nil) }

func (s *Site) writeProxy(x visit, result *outcome, problem *notice) error {
	p, err := s.proxyOf(x)
	if err != nil {
		return err
	}
	actions, err := p.view.Reader.Actions(p.view.Templates, x.id)
	if err != nil {
		return err
	}
	e := p.target.Extension
	page := proxyView{heading: s.headingOf(x, p.subject, actions), Title: titleOf(e), Description: e.Description, Outcome: result, Suggestions: map[string][]string{}}
	page.Problem = problem
	if result == nil && problem == nil {
		page.Outcome = latestCall(x, p, actions)
	}
	if page.Outcome != nil && page.Outcome.State == "sent" {
		page.follow(x.request)
	} else if page.Outcome != nil {
		page.Refresh = afterCallRefresh
	}
	ctx, cancel := context.WithTimeout(x.request.Context(), listTimeout)
	defer cancel()
	for _, form := range p.document.Forms() {
		shown, sent := panel{Form: form, Values: map[string]string{}}, x.request.PostForm
		if sent.Get("operation") != form.ID() || result != nil {
			sent = nil
		}
		for _, field := range form.Fields {
			if !field.Secret {
				shown.Values[field.Key()] = cmp.Or(sent.Get(field.Key()), field.Default)
			}
		}
		// One that only reads is called at once, unless it lacks a value that the visitor has yet to give.
		request, err := form.Fill(sent)
		awaitsInput := err != nil && sent == nil
		if !form.Changes() && !page.Busy && !awaitsInput {
			shown.Answer = s.read(ctx, x, p, request, err)
			form.Suggest(shown.Answer.value, page.Suggestions)
		}
		page.Panels = append(page.Panels, shown)
	}
	web.Write(x.w, cmp.Or(problem, &notice{status: http.StatusOK}).status, proxyPage, page)
	return nil
}

func (s *Site) forward(ctx context.Context, x visit, p proxy, request openapi.Request) (*answer, error) {
	got, err := p.target.Forward(ctx, s.Brokers, request, "application/json", nested.Identity("cloudfoundry", x.UserID))
	if err != nil {
		return nil, err
	}
	if got.Status >= http.StatusBadRequest {
		return answerOf(got.Status, s.Vaults.Quotable(ctx, p.view, p.Record, string(got.Body))), nil
	}
	return answerOf(got.Status, s.Vaults.Showable(ctx, p.view, p.Record, string(got.Body))), nil
}

// read makes a call that changes nothing, unless err says what is wrong with its form.
func (s *Site) read(ctx context.Context, x visit, p proxy, request openapi.Request, err error) (got *answer) {
	if err == nil {
		got, err = s.forward(ctx, x, p, request)
	}
	if err != nil {
		n := s.noticeOf(x.request, err)
		return &answer{Problem: n.Title + ". " + n.Text}
	}
	return got
}

// call serves the forms of a proxy's page.
func (s *Site) call(x visit) error {
	p, err := s.proxyOf(x)
	if err != nil {
		return err
	}
	forms := p.document.Forms()
	n := slices.IndexFunc(forms, func(f openapi.Form) bool { return f.ID() == x.request.PostForm.Get("operation") })
	if n < 0 {
		return lifecycle.ErrOutdatedForm
	} else if !forms[n].Changes() {
		return s.showProxy(x)
	}
	result, err := s.change(x, p, forms[n])
	if err != nil {
		return s.writeProxy(x, nil, new(s.noticeOf(x.request, err)))
	}
	if err := s.writeProxy(x, result, nil); err != nil { // whatever else has failed since, the call must not seem undone
		return say(http.StatusOK, result.What+": "+result.State, result.Why).linking("Back to the instance", pathOf(x.id))
	}
	return nil
}

// refuseOtherName refuses a confirmation unless what a tenant has typed is the instance's name or id.
func (t subject) refuseOtherName(typed string) error {
	plain := func(text string) string { return norm.NFC.String(strings.TrimSpace(text)) }
	if typed = plain(typed); typed != "" && (typed == t.Record.InstanceID || typed == plain(t.name())) {
		return nil
	}
	return lifecycle.Refuse(lifecycle.InvalidRequest, "What you typed is not the instance's name. Type the name exactly, or else the id %s.", t.Record.InstanceID)
}

// latestCall returns what has become of an extension's latest call, while that is news.
func latestCall(x visit, p proxy, actions *record.Actions) *outcome {
	for _, action := range slices.Backward(actions.List) {
		if action.Extension == p.target.Extension.Name() && p.view.Now.Sub(action.At) < newsLife {
			return &outcome{event: eventOfAction(x, p.subject, action, p.view.Now)}
		}
	}
	return nil
}

// change puts a call on record, and makes it only if this very request has done so. It is never tried again.
func (s *Site) change(x visit, p proxy, form openapi.Form) (*outcome, error) {
	ctx, cancel := context.WithTimeout(x.request.Context(), fleet.WriteTimeout)
	defer cancel()
	sent := x.request.PostForm
	request, err := form.Fill(sent)
	if err = cmp.Or(p.view.Stale, err); err != nil {
		return nil, err
	}
	mine := record.Action{Extension: p.target.Extension.Name(), What: form.Describe(sent), Claim: rand.Text()}
	action, err := s.record(ctx, x, mine, "call "+mine.Extension+" of", func(t subject, _ *templates.Edits) (err error) {
		if err = t.refuseOtherName(sent.Get("confirm")); err != nil {
			return err
		}
		if _, err = t.extension(mine.Extension, true); err != nil {
			return err
		}
		if p.target, err = extension.Of(t.view, t.Instance, mine.Extension); err != nil {
			return err
		}
		return p.target.Check(ctx, s.Brokers, request)
	})
	if err != nil {
		return nil, err
	}
	if action.Claim != mine.Claim {
		return &outcome{event: eventOfAction(x, p.subject, action, s.Fleet.Now()), Repeat: true}, nil
	}
	got, err := s.forward(x.request.Context(), x, p, request)
	if err != nil {
		result := &outcome{event: eventOfAction(x, p.subject, action, action.At.Add(callTimeout))}
		result.Why += " Find out before you send it again."
		s.Fleet.Log.Error("a tenant's call through a proxy got no answer", "instance", x.id, "extension", mine.Extension, "error", err)
		return result, nil
	}
	action.Status, action.State = got.status, got.state()
	ctx, cancel = context.WithTimeout(x.request.Context(), fleet.ReadTimeout)
	defer cancel()
	if err := s.recordAnswer(ctx, p.Record, action); err != nil {
		s.Fleet.Log.Warn("the answer to a tenant's call through a proxy was not recorded", "instance", x.id, "extension", mine.Extension, "status", got.status, "error", err)
	}
	return &outcome{event: eventOfAction(x, p.subject, action, s.Fleet.Now()), Answer: got}, nil
}
