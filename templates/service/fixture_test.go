package service

import (
	"testing"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
)

func serviceOf(t testing.TB, text string) *Service {
	t.Helper()
	svc, err := Parse("services/redis.yml", []byte(text))
	fixture.OK(t, err)
	return svc
}
