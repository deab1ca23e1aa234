package databases

import (
	"context"
	"slices"
	"time"
)

const (
	evictionPause = 5 * time.Millisecond
	// loginTime is how long a login that is under way may take to show whose it is.
	loginTime = time.Second
)

// An eviction ends the sessions of users who can no longer log in. Its queries return ids of sessions.
type eviction struct {
	// sessions finds those to end.
	sessions string
	// unidentified finds those that may be among them, but do not show their user yet.
	unidentified string
	end          func(ctx context.Context, s session, id string) error
}

// run returns once the sessions are gone. A login that the server accepted just before the user
// was locked out may not show its user yet, so run waits for those, and ends any that stall.
func (e eviction) run(ctx context.Context, s session) error {
	suspects, err := s.column(ctx, e.unidentified)
	if err != nil {
		return err
	}
	for started := time.Now(); ; {
		if suspects, err = e.stillUnidentified(ctx, s, suspects); err != nil {
			return err
		}
		ids, err := s.column(ctx, e.sessions)
		if err != nil {
			return err
		}
		if len(ids)+len(suspects) == 0 {
			return nil
		}
		if time.Since(started) > loginTime {
			ids = append(ids, suspects...)
		}
		for _, id := range ids {
			if err := e.end(ctx, s, id); err != nil {
				return err
			}
		}
		if err := sleep(ctx, evictionPause); err != nil {
			return err
		}
	}
}

func (e eviction) stillUnidentified(ctx context.Context, s session, suspects []string) ([]string, error) {
	if len(suspects) == 0 {
		return nil, nil
	}
	now, err := s.column(ctx, e.unidentified)
	return slices.DeleteFunc(suspects, func(id string) bool { return !slices.Contains(now, id) }), err
}
