package work

import "github.com/epoq-broker/epoq/templates/repos"

// ScanAdoption is Scan for one instance, and only for the deploy of its marker.
func (s *Source) ScanAdoption(v repos.View, id string) ([]Need, error) {
	i, err := s.Instance(v, id)
	if err != nil || !i.AwaitsMarker() {
		return nil, err
	}
	return []Need{{ID: ID{Instance: id}, Deployment: i.Deployment(), Record: i.Record, Goal: i.Pending(s.Now()), rank: requested}}, nil
}
