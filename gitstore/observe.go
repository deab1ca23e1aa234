package gitstore

import "time"

// An observer is told of each exchange with the remote once it has ended.
type observer func(push bool, took time.Duration, failed bool)

// Observe has a function told of every exchange with the remote: whether it was
// a push, how long it took and whether it failed. A lost race is a failed push.
// The function replaces any earlier one, and must return quickly.
func (s *Store) Observe(observe func(push bool, took time.Duration, failed bool)) {
	s.remote.observer.Store((*observer)(&observe))
}

func (r *remote) observe(service string, start time.Time, err error) {
	if observe := r.observer.Load(); observe != nil && *observe != nil {
		(*observe)(service == receivePack, time.Since(start), err != nil)
	}
}
