// Package completion answers one question: has the actual state of a
// deployment reached the desired one? It knows epoqs, the markers that carry
// them in manifests, and the reports of pipelines. It does no I/O.
package completion

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// An Epoq names one desired state of one instance, as "counter.unix-seconds".
// The counter orders an instance's states. The time tells apart two states that
// got the same counter, as happens when a repository is rewound.
// The zero Epoq stands for none.
type Epoq struct {
	counter, seconds uint64
}

// ParseEpoq reads the form that String writes.
func ParseEpoq(text string) (Epoq, error) {
	before, after, _ := strings.Cut(text, ".")
	counter, counterErr := strconv.ParseUint(before, 10, 62)
	seconds, secondsErr := strconv.ParseUint(after, 10, 62)
	if counterErr != nil || secondsErr != nil || counter == 0 {
		return Epoq{}, fmt.Errorf("%.40q is not an epoq: write counter.unix-seconds, as in \"3.1798190000\"", text)
	}
	return Epoq{counter, seconds}, nil
}

// Next returns an epoq made at now whose counter is above all of those given.
func Next(now time.Time, above ...Epoq) Epoq {
	next := Epoq{counter: 1, seconds: uint64(max(now.Unix(), 0))}
	for _, e := range above {
		next.counter = max(next.counter, e.counter+1)
	}
	return next
}

// IsZero reports whether e stands for no epoq.
func (e Epoq) IsZero() bool { return e == Epoq{} }

// Supersedes reports whether e is another state than desired, and not an older one.
func (e Epoq) Supersedes(desired Epoq) bool {
	return e != desired && e.counter >= desired.counter
}

// Follows reports whether no other state can have come between an earlier one and e.
func (e Epoq) Follows(earlier Epoq) bool { return e.counter == earlier.counter+1 }

func (e Epoq) String() string {
	if e.IsZero() {
		return ""
	}
	return strconv.FormatUint(e.counter, 10) + "." + strconv.FormatUint(e.seconds, 10)
}

// MarshalText writes e as String does.
func (e Epoq) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (e *Epoq) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*e = Epoq{}
		return nil
	}
	*e, err = ParseEpoq(string(text))
	return err
}
