package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	pollConnections = 16
	slowPollPause   = 100 * time.Millisecond
	// countWindows is the length, in samples, of the two periods in which git's
	// requests are counted. By default it spans four of the broker's own checks.
	countWindows = 8
	// checkSlack allows for a period that catches one more check of each repository.
	checkSlack = 2
)

// measurePoll polls every instance once, and then loads last_operation and /healthz in turn, for a
// window each. Polls rotate over the whole fleet. Git's requests are then counted at a low poll rate
// and at the highest.
func (l *lab) measurePoll(ctx context.Context) (rows []row, err error) {
	s, err := l.fleet(ctx, l.large, "poll")
	if err != nil {
		return nil, err
	}
	err = l.withBroker(ctx, s, func(b *broker) error {
		first, err := timed(func() error { return b.pollEach(ctx, l.operations(l.large)) })
		if err != nil {
			return err
		}
		l.say("the first poll of each instance, one at a time: %s", perSecond(float64(l.large)/first))
		polls, err := b.pollLoad(ctx, l.large, l.seedSnapshot.operation)
		if err != nil {
			return err
		}
		throughput, err := l.pollThroughput(ctx, polls)
		if err != nil {
			return err
		}
		traffic, err := l.pollTraffic(ctx, polls)
		rows = []row{throughput, traffic}
		return err
	})
	return rows, err
}

func (l *lab) pollThroughput(ctx context.Context, polls *load) (row, error) {
	health := &load{address: polls.address, want: []byte(`"ok"`), requests: [][]byte{
		[]byte("GET /healthz HTTP/1.1\r\nHost: " + polls.address + "\r\n\r\n"),
	}}
	var ours, theirs samples
	for range l.samples {
		rate, err := polls.apply(ctx, pollConnections, l.window, 0)
		if err != nil {
			return row{}, err
		}
		ours = append(ours, rate)
		if rate, err = health.apply(ctx, pollConnections, l.window, 0); err != nil {
			return row{}, err
		}
		theirs = append(theirs, rate)
	}
	l.say("last_operation %s, /healthz %s", ours.span(perSecond), theirs.span(perSecond))
	return row{
		measure: "last_operation, at " + thousands(l.large),
		epoq:    perSecond(ours.median()),
		against: perSecond(theirs.median()) + ", its own `/healthz`",
		verdict: atLeast(ours.median()/theirs.median(), 0.5),
	}, nil
}

func (l *lab) pollTraffic(ctx context.Context, polls *load) (row, error) {
	period := countWindows * l.window
	count := func(connections int, pause time.Duration) (int64, string, error) {
		before := l.gitRequests.Load()
		rate, err := polls.apply(ctx, connections, period, pause)
		requests := l.gitRequests.Load() - before
		return requests, fmt.Sprintf("%d at %s", requests, perSecond(rate)), err
	}
	slow, slowText, err := count(1, min(slowPollPause, period))
	if err != nil {
		return row{}, err
	}
	fast, fastText, err := count(pollConnections, 0)
	return row{
		measure: fmt.Sprintf("Git requests in %s of polling", duration(period.Seconds())),
		epoq:    fastText,
		against: slowText,
		verdict: verdict{fmt.Sprintf("%+d", fast-slow), fmt.Sprintf("at most %+d", checkSlack), fast-slow <= checkSlack},
	}, err
}

// A load is requests that are sent in rotation. They are encoded beforehand and
// written straight to the socket: the client shares the broker's cores, and the
// more of them it took, the more alike any two routes would look.
type load struct {
	address  string
	requests [][]byte
	want     []byte // in the body of every answer
	sent     atomic.Int64
}

// pollLoad polls each instance of a fleet in turn.
func (b *broker) pollLoad(ctx context.Context, size int, operation string) (*load, error) {
	polls := &load{address: b.address, want: []byte(succeeded)}
	for i := range instance(size) {
		request, err := b.request(ctx, http.MethodGet, i, i.pollRoute(operation), "")
		if err != nil {
			return nil, err
		}
		var wire bytes.Buffer
		if err := request.Write(&wire); err != nil {
			return nil, err
		}
		polls.requests = append(polls.requests, wire.Bytes())
	}
	return polls, nil
}

// apply keeps connections busy for a period, and returns the answers per second.
func (l *load) apply(ctx context.Context, connections int, period, pause time.Duration) (float64, error) {
	before, end := l.sent.Load(), time.Now().Add(period)
	took, err := timed(func() error {
		return atOnce(connections, func(int) error { return l.sendUntil(ctx, end, pause) })
	})
	return float64(l.sent.Load()-before) / took, err
}

// sendUntil sends one request at least, and each only when the last is answered.
func (l *load) sendUntil(ctx context.Context, end time.Time, pause time.Duration) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(end.Add(waitTimeout)); err != nil {
		return err
	}
	replies := bufio.NewReader(conn)
	var body bytes.Buffer
	for more := true; more; more = time.Now().Before(end) {
		request := l.requests[l.sent.Add(1)%int64(len(l.requests))]
		if _, err := conn.Write(request); err != nil {
			return err
		}
		response, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		body.Reset()
		_, err = body.ReadFrom(response.Body)
		_ = response.Body.Close()
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK || !bytes.Contains(body.Bytes(), l.want) {
			line, _, _ := bytes.Cut(request, []byte("\r\n"))
			return fmt.Errorf("the answer to %s lacks %s: %s %s", line, l.want, response.Status, body.Bytes())
		}
		time.Sleep(pause)
	}
	return nil
}
