package main

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
)

const (
	largestBody = 1 << 20
	// containerMemory is what the deployment examples give a broker.
	containerMemory = 512e6
)

// measureFlood sends the largest requests of two kinds at once: those that are accepted, with
// a context at its limit, and those that are refused only once their parameters are parsed.
func (l *lab) measureFlood(ctx context.Context) (rows []row, err error) {
	measure := fmt.Sprintf("Peak memory under %d of the largest requests, at %s", l.floodRequests, thousands(l.large))
	if runtime.GOOS != "linux" {
		return []row{{measure: measure, epoq: "not measured"}}, nil
	}
	s, err := l.fleet(ctx, l.large, "flood")
	if err != nil {
		return nil, err
	}
	objects := func(count int, text string) string { return "[" + strings.Repeat(`{"a":"`+text+`"},`, count) + "{}]" }
	err = l.withBroker(ctx, s, func(b *broker) error {
		for n, kind := range []struct {
			after, value string
			status       int
		}{
			{`"context":{`, objects(950, strings.Repeat("a", 55)), http.StatusAccepted},
			{`"parameters":{`, objects((largestBody-4096)/len(`{"a":""},`), ""), http.StatusBadRequest},
		} {
			if err := atOnce(l.floodRequests, func(client int) error {
				i := instance(l.large + n*l.floodRequests + client)
				body := strings.Replace(i.createBody(), kind.after, kind.after+`"more":`+kind.value+",", 1)
				// One that finds no room in time is told to try again.
				status, reply, err := b.call(ctx, http.MethodPut, i, i.route()+"?accepts_incomplete=true", body)
				if err == nil && status != kind.status && status != http.StatusServiceUnavailable {
					err = fmt.Errorf("a request of %d bytes got %d %.300s", len(body), status, reply)
				}
				return err
			}); err != nil {
				return err
			}
		}
		peak, err := b.memory("VmHWM")
		rows = []row{{measure: measure, epoq: megabytes(peak), against: megabytes(containerMemory), verdict: atMost(peak/containerMemory, 1)}}
		return err
	})
	return rows, err
}
