package dashboard

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// Each form names the last operation, run or action that its page showed. The commit that
// acts on it moves that on, so the same form sent again, to any replica, does nothing more.

// act serves the forms of an instance's page.
func (s *Site) act(x visit) error {
	t, err := s.look(x)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.request.Context(), fleet.WriteTimeout)
	defer cancel()
	form, section, repeat := x.request.PostForm, "", false
	seen, _ := completion.ParseEpoq(form.Get("seen")) // it is empty before the first run, and a number in a window's form
	switch do := form.Get("do"); {
	case t.view.Stale != nil:
		err = t.view.Stale
	case do == "upgrade":
		repeat = t.Record.Last().Epoq != seen // unless it is refused
		err = s.Instances.UpgradeForTenant(ctx, lifecycle.Request{InstanceID: x.id, ServiceID: t.Record.ServiceID, Version: form.Get("version"), User: x.UserID}, seen)
	case do == "run":
		if _, err = t.extension(form.Get("extension"), false); err != nil {
			return s.withWayBack(x, err)
		}
		repeat, err = s.Runs.StartOnce(ctx, runs.Order{InstanceID: x.id, Extension: form.Get("extension"), User: x.UserID}, seen)
	case do == "window", do == "no-window":
		section, err = "#maintenance", s.setWindow(ctx, x, t)
	default:
		return unreadableForm
	}
	if err != nil {
		return s.writeInstance(x, new(s.noticeOf(x.request, err)))
	}
	x.returnToInstance(repeat, section)
	return nil
}

// returnToInstance answers a form that has been acted on. The page says if that was done before.
func (x visit) returnToInstance(repeat bool, section string) {
	address := pathOf(x.id)
	if repeat {
		address += "?repeat"
	}
	http.Redirect(x.w, x.request, address+section, http.StatusSeeOther)
}

func (s *Site) setWindow(ctx context.Context, x visit, shown subject) (err error) {
	form, window := x.request.PostForm, record.Window{}
	if form.Get("do") == "window" {
		if window, err = weeklyIn(form).replacing(shown.window()); err != nil {
			return err
		}
	}
	if window == shown.window() {
		return nil
	}
	_, err = s.record(ctx, x, record.Action{What: windowAction(window)}, "set the maintenance window of", func(t subject, edits *templates.Edits) error {
		if form.Get("was") != describeWindow(t.window()) { // a change through the API is no action
			return lifecycle.ErrOutdatedForm
		}
		rec, err := lifecycle.SetWindow(t.Instance, t.service, window, t.view.Now)
		if err != nil {
			return err
		}
		return edits.PutRecord(rec)
	})
	return err
}

func windowAction(window record.Window) string {
	if window == (record.Window{}) {
		return "Maintenance window removed"
	}
	return "Maintenance window: " + describeWindow(window)
}

// record commits an action together with what decide adds, unless its form has been acted on already.
// Either way it returns the action that is on record for the form.
func (s *Site) record(ctx context.Context, x visit, action record.Action, verb string, decide func(subject, *templates.Edits) error) (recorded record.Action, _ error) {
	seen, err := strconv.Atoi(x.request.PostForm.Get("seen"))
	if err != nil {
		return recorded, unreadableForm
	}
	if err := s.Fleet.Writable(); err != nil {
		return recorded, err
	}
	action.User, action.UserName = x.UserID, x.UserName
	err = s.Fleet.Commit(ctx, func(v fleet.View) (change gitstore.Change, _ error) {
		t, err := s.subjectIn(v, x)
		if err != nil {
			return change, err
		}
		actions, err := v.Reader.Actions(v.Templates, x.id)
		if err != nil {
			return change, err
		}
		if next := actions.Numbered(seen + 1); next != nil && t.isRepeat(action, *next) {
			recorded = *next
			return change, nil
		}
		if actions.Last() != seen {
			return change, lifecycle.ErrOutdatedForm
		}
		var edits templates.Edits
		if err := decide(t, &edits); err != nil {
			return change, err
		}
		action.At, action.Login = v.Now.UTC().Truncate(time.Millisecond), v.Caller.String()
		actions.Add(action)
		recorded = *actions.Numbered(actions.Last())
		err = edits.PutActions(actions)
		change = fleet.Change(edits, t.Record, verb)
		if action.Extension != "" {
			fleet.CallTrailer.AddTo(&change, strconv.Itoa(recorded.Number))
		}
		return change, err
	})
	return recorded, err
}

// isRepeat reports whether an action is one that is on record. A window that has been changed since is not.
func (t subject) isRepeat(action, recorded record.Action) bool {
	if action.Extension == "" && action.What != windowAction(t.window()) {
		return false
	}
	return action.User == recorded.User && action.Extension == recorded.Extension && action.What == recorded.What
}

// recordAnswer adds a nested broker's status to the action that it answers.
func (s *Site) recordAnswer(ctx context.Context, rec *record.Record, action record.Action) error {
	return s.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) {
		actions, err := v.Reader.Actions(v.Templates, rec.InstanceID)
		recorded := actions.Numbered(action.Number)
		if recorded == nil || recorded.Claim != action.Claim {
			return gitstore.Change{}, errors.Join(err, errors.New("the action is no longer on record"))
		}
		recorded.Status, recorded.State = action.Status, action.State
		var edits templates.Edits
		err = edits.PutActions(actions)
		change := fleet.Change(edits, rec, "record the answer to "+action.Extension+" of")
		fleet.CallTrailer.AddTo(&change, strconv.Itoa(action.Number), strconv.Itoa(action.Status))
		return change, err
	})
}
