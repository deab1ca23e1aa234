package databases

import (
	"context"
	"time"
)

const (
	evictionPause = 5 * time.Millisecond
	// identifyTime is how long a session may take to show whose it is.
	identifyTime = 2 * time.Second
)

// An eviction ends the sessions of users who can no longer log in.
type eviction struct {
	// query returns the id of each session that is theirs with 'theirs', and of each that
	// may be, but does not show its user, with 'unknown'.
	query string
	end   func(ctx context.Context, s session, id string) error
}

// run returns once their sessions are gone. It waits for a session that was unknown at first to
// show its user, and ends it if it does not. One that appears later cannot be theirs.
func (e eviction) run(ctx context.Context, s session) error {
	rows, err := s.rows(ctx, e.query)
	if err != nil {
		return err
	}
	watched := map[string]bool{}
	for _, row := range rows {
		watched[row[0]] = true
	}
	for started := time.Now(); ; {
		remaining := map[string]bool{}
		for _, row := range rows {
			id, theirs := row[0], row[1] == "theirs"
			if !theirs && !watched[id] {
				continue
			}
			remaining[id] = true
			if !theirs && time.Since(started) < identifyTime {
				continue
			}
			if err := e.end(ctx, s, id); err != nil {
				return err
			}
		}
		if len(remaining) == 0 {
			return nil
		}
		if err := sleep(ctx, evictionPause); err != nil {
			return err
		}
		watched = remaining
		if rows, err = s.rows(ctx, e.query); err != nil {
			return err
		}
	}
}
