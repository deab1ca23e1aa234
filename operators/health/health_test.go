package health

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

type stoppedClock struct{}

func (stoppedClock) Now() time.Time { return noon }

func TestALongRoundStretchesTheIntervalAndAnotherReplicaIsInTime(t *testing.T) {
	w := &Watcher{interval: 30 * time.Minute, source: &work.Source{Clock: stoppedClock{}, Reader: templates.NewReader("root", nil)}}
	for took, want := range map[time.Duration]time.Duration{time.Second: 30 * time.Minute, 15 * time.Minute: 30 * time.Minute, 83 * time.Minute: 166 * time.Minute} {
		claim := &record.Round{Seen: noon, Written: noon, Took: record.Duration(took)}
		if got := w.due(claim).Sub(noon); got != want {
			t.Errorf("after a round of %s the next is due in %s", took, got)
		}
		if w.expiry(claim).Before(w.due(claim).Add(took).Add(w.grace(claim) / 4)) {
			t.Errorf("a round of %s has to renew its claim", took)
		}
		if w.expiry(claim).Add(took).Sub(noon) >= 3*want {
			t.Errorf("with rounds of %s, the loss of a replica leaves instances unseen", took)
		}
	}
	if first := w.underWay(record.Round{}, &round{size: 10_000}); time.Duration(first.Interval) < 2*time.Hour {
		t.Errorf("the first round of 10,000 has an interval of %s", first.Interval)
	}
}

func TestOnlyAChangeOfConditionOrATenthOfADiskIsNews(t *testing.T) {
	look := func(change func(*record.Look)) *record.Look {
		l := &record.Look{Deploy: "a", DiskPercent: new(86), FullDisks: []record.FullDisk{{Disk: "persistent", Percent: 86}}}
		change(l)
		return l
	}
	for name, test := range map[string]struct {
		change func(*record.Look)
		want   bool
	}{
		"later":             {func(l *record.Look) { l.At = noon }, false},
		"9 more":            {func(l *record.Look) { l.DiskPercent, l.FullDisks[0].Percent = new(95), 95 }, false},
		"10 more":           {func(l *record.Look) { l.DiskPercent = new(96) }, true},
		"under the limit":   {func(l *record.Look) { l.DiskPercent, l.FullDisks = new(84), nil }, true},
		"no figure":         {func(l *record.Look) { l.DiskPercent = nil }, true},
		"another deploy":    {func(l *record.Look) { l.Deploy = "b" }, true},
		"a fault":           {func(l *record.Look) { l.Faults = []record.MachineFault{{Fault: record.SilentAgent}} }, true},
		"a new certificate": {func(l *record.Look) { l.Certificates = []record.Certificate{{Ends: noon}} }, true},
	} {
		if got := differ(look(func(*record.Look) {}), look(test.change)); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestTheTenantsDiskIsThePersistentOneIfThereIsAny(t *testing.T) {
	stateless := director.Instance{DiskUse: map[string]int{"ephemeral": 50}}
	withDisk := func(use map[string]int) director.Instance {
		return director.Instance{Disks: []string{"d"}, DiskUse: use}
	}
	for _, test := range []struct {
		machines []director.Instance
		want     *int
	}{
		{[]director.Instance{stateless}, new(50)},
		{[]director.Instance{stateless, withDisk(map[string]int{"persistent": 9}), withDisk(map[string]int{"persistent": 20})}, new(20)},
		{[]director.Instance{stateless, withDisk(nil)}, nil},
	} {
		if diff := cmp.Diff(test.want, diskPercent(test.machines)); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", test.machines, diff)
		}
	}
}
