// Package datasafety tests that no tenant's request loses data under default settings. It
// plays generated models, plans and requests, and judges by the simulated director's disks.
package datasafety

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

var seeds = flag.Uint64("seeds", 24, "how many services to generate")

const requestsEach = 12

// A tally counts what the seeds have met, so that a test cannot pass by refusing everything.
type tally struct{ refused, stopped, deployed, copied int }

func TestNoRequestLosesData(t *testing.T) {
	t.Parallel()
	var seen tally
	for seed := range *seeds {
		if loss, story := play(t, seed, "", &seen); loss != "" {
			t.Errorf("seed %d: %s\n%s", seed, loss, story)
		}
	}
	t.Logf("%+v", seen)
	if min(seen.refused, seen.stopped, seen.deployed, seen.copied) == 0 {
		t.Errorf("the seeds have missed a kind of outcome: %+v", seen)
	}
}

// The same requests must lose data once the guard is lifted, or the test above shows nothing.
func TestTheSameRequestsLoseADisposableServicesData(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		if loss, _ := play(t, seed, "disposable: true", new(tally)); loss != "" {
			return
		}
	}
	t.Error("no seed has lost data")
}

// play returns the first loss of data that a seed comes to, and what led there.
func play(t *testing.T, seed uint64, extraKeys string, seen *tally) (loss, story string) {
	synctest.Test(t, func(t *testing.T) {
		g := game{site: newSite(t), dice: dice{rand.New(rand.NewPCG(seed, 0))}, extraKeys: extraKeys, seen: seen}
		g.release(g.dice.model())
		if _, _, failure := g.send(http.MethodPut, request{Service: "db", Plan: oneOf(g.dice, plans...), Organization: "o", Space: "s"}); failure != nil {
			t.Fatalf("seed %d: the create failed: %v", seed, failure)
		}
		for n := 0; n < requestsEach && loss == ""; n++ {
			g.operate()
			loss = g.update()
		}
		story = strings.Join(g.story, "\n")
	})
	return loss, story
}

// A game is one seed's service and its instance.
type game struct {
	*site
	dice      dice
	model     model
	extraKeys string
	seen      *tally
	story     []string
}

func (g *game) tell(format string, args ...any) {
	g.story = append(g.story, fmt.Sprintf(format, args...))
}

func (g *game) release(m model) {
	for n, c := range m.choices {
		if c.source == credHub && (m.version == 0 || c.String() != g.model.choices[n].String()) {
			g.setVariable(c, c.byPlan[0])
		}
	}
	g.model = m
	g.commit(m.files(g.extraKeys))
	g.tell("version %d has %v, by plan %v", m.version, m.choices, m.files("")["services/db.yml"])
}

func (g *game) setVariable(c choice, text string) {
	var value any
	g.must(json.Unmarshal([]byte(text), &value))
	if number, ok := value.(float64); ok {
		value = int(number)
	}
	g.director.SetCredential("/"+c.variable(), "json", value)
	g.tell("CredHub's /%s is %s", c.variable(), text)
}

// operate sometimes changes what the tenant's next request would carry in.
func (g *game) operate() {
	switch c := oneOf(g.dice, g.model.choices[:]...); g.dice.IntN(12) {
	case 0, 1:
		g.release(g.dice.edit(g.model))
	case 2, 3:
		if c.source == credHub {
			g.setVariable(c, oneOf(g.dice, c.values...))
		}
	case 4:
		name, size := oneOf(g.dice, "small", "large"), oneOf(g.dice, 512, 4096, 30720)
		g.director.SetDiskType(name, size)
		g.tell("the cloud config's %s has %d MB", name, size)
	case 5:
		at := oneOf(g.dice, simulator.Compile, simulator.Deploy, simulator.StartJobs)
		g.director.Inject(simulator.Fault{At: at, Times: 1, Reason: "it broke"})
		g.tell("the next deploy fails at %s", at)
	}
}

// update sends a request, and returns what that has lost.
func (g *game) update() (loss string) {
	before, buildBefore := g.director.Disks(deployment), g.build()
	status, answer, failure := g.send(http.MethodPatch, g.dice.update(g.model))
	g.tell("%d %s %v", status, strings.TrimSpace(answer), failure)
	switch {
	case status == http.StatusUnprocessableEntity:
		g.seen.refused++
	case failure != nil && strings.Contains(failure.Error(), "destructive"):
		g.seen.stopped++
	case status == http.StatusAccepted && failure == nil:
		g.seen.deployed++
	}

	after := g.director.Disks(deployment)
	for _, disk := range before {
		n := slices.IndexFunc(after, func(d simulator.Disk) bool { return d.Content == disk.Content })
		switch {
		case n < 0:
			return fmt.Sprintf("no disk has the data of %+v", disk)
		case after[n].SizeMB < disk.SizeMB:
			return fmt.Sprintf("%+v has shrunk to %d MB", disk, after[n].SizeMB)
		case after[n].SizeMB > disk.SizeMB:
			g.seen.copied++
		}
	}
	if len(before) > 0 && g.build() < buildBefore {
		return fmt.Sprintf("the release has gone from %s to %s under a disk", buildBefore, g.build())
	}
	return ""
}

// build returns the version of the release that the director has deployed, which has one digit.
func (g *game) build() string {
	releases := g.director.Resolved(deployment)["releases"].([]any)
	return fmt.Sprint(releases[0].(map[string]any)["version"])
}
