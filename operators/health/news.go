package health

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// diskStep is the change in a disk's use, in percent of its size, that is worth a commit.
const diskStep = 10

// isNews reports whether a look differs enough from the one in git.
func (w *Watcher) isNews(v repos.View, look *record.Look) bool {
	inGit, err := w.source.Reader.Look(v.Secrets, look.Deployment)
	if err != nil || inGit == nil || w.isInFuture(inGit.At) {
		return true
	}
	return !inGit.At.After(look.At) && differ(inGit, look)
}

func differ(a, b *record.Look) bool {
	type facts struct {
		deploy, director          string
		missing, drift, losesData bool
		certificatesRead          bool
	}
	factsOf := func(l *record.Look) facts {
		return facts{l.Deploy, l.Director, l.Missing, l.Drift, l.LosesData, l.CertificatesUnread.IsZero()}
	}
	same := []bool{
		factsOf(a) == factsOf(b),
		sameUse(a.DiskPercent, b.DiskPercent),
		slices.EqualFunc(a.Faults, b.Faults, func(a, b record.MachineFault) bool {
			return a.Machine == b.Machine && a.Fault == b.Fault && slices.Equal(a.Processes, b.Processes)
		}),
		slices.EqualFunc(a.FullDisks, b.FullDisks, func(a, b record.FullDisk) bool {
			return a.Machine == b.Machine && a.Disk == b.Disk && sameUse(&a.Percent, &b.Percent)
		}),
		slices.EqualFunc(a.Certificates, b.Certificates, func(a, b record.Certificate) bool { return a.Name == b.Name && a.Ends.Equal(b.Ends) }),
	}
	return slices.Contains(same, false)
}

func sameUse(a, b *int) bool {
	if a == nil || b == nil {
		return a == b
	}
	return max(*a-*b, *b-*a) < diskStep
}

// isCurrent reports whether a view has no result of a deploy that came after a look.
func (w *Watcher) isCurrent(v repos.View, look *record.Look) bool {
	deploy, err := w.source.Reader.LatestDeploy(v.Secrets, look.Deployment)
	return err == nil && deploy == look.Deploy
}

// newsIsDue reports whether there is news that has waited long enough for more to share its commit.
func (w *Watcher) newsIsDue() bool {
	return len(w.news) > 0 && w.now().Sub(w.committed).Abs() >= w.pace()
}

func (w *Watcher) newsMessage() string {
	if deployments := slices.Collect(maps.Keys(w.news)); len(deployments) == 1 {
		return "Note the health of " + deployments[0]
	}
	return fmt.Sprintf("Note the health of %d deployments", len(w.news))
}

// commitNews commits the news alone, which needs no claim.
func (w *Watcher) commitNews(ctx context.Context) error {
	if len(w.news) == 0 {
		return nil
	}
	return w.commit(ctx, w.newsMessage(), nil, func(*record.Round) (*record.Round, error) { return nil, nil })
}

// commit writes the news, removes some paths, and writes the round that decide returns, unless that is nil.
func (w *Watcher) commit(ctx context.Context, message string, remove []string, decide func(*record.Round) (*record.Round, error)) error {
	_, err := w.source.Stores.Secrets.Update(ctx, func(tip *gitstore.Snapshot) (change gitstore.Change, _ error) {
		v := repos.View{Secrets: tip}
		claim, err := w.claimIn(v)
		if err != nil {
			return change, err
		}
		if claim, err = decide(claim); err != nil {
			return change, err
		}
		edits := templates.Edits{Remove: remove}
		if claim != nil {
			if err := edits.PutRound(w.source.Reader.RoundPath(w.name), claim); err != nil {
				return change, err
			}
		}
		for _, look := range w.news {
			if w.isOvertaken(v, look) {
				continue
			}
			if err := edits.PutLook(look); err != nil {
				return change, err
			}
		}
		if len(edits.Write) > 0 {
			change.Message = message
			repos.AddEdits(&change, edits)
		}
		return change, nil
	})
	if err == nil {
		clear(w.news)
		w.committed = w.now()
	}
	return err
}

// isOvertaken reports whether a view has a later deploy than a look, or another replica's later look.
func (w *Watcher) isOvertaken(v repos.View, look *record.Look) bool {
	if !w.isCurrent(v, look) {
		return true
	}
	inGit, err := w.source.Reader.Look(v.Secrets, look.Deployment)
	return err == nil && inGit != nil && inGit.At.After(look.At) && !w.isInFuture(inGit.At)
}
