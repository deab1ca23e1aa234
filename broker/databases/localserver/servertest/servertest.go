// Package servertest shares one local server of each engine among the tests of a package.
package servertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/epoq-broker/epoq/broker/databases/localserver"
)

// Host is a name that the servers' certificates have, and that resolves nowhere. Reach it with the server's Dial.
const Host = "db.epoq.invalid"

type shared struct {
	once   sync.Once
	server *localserver.Server
	err    error
}

var servers = map[localserver.Engine]*shared{localserver.PostgreSQL: {}, localserver.MariaDB: {}, localserver.MySQL: {}}

// Shared returns the package's server, and starts it for the first test that asks. Tests keep apart
// by the names of their databases and users. If the engine is not installed the test is skipped,
// unless CI is set. The package's TestMain must call [Run].
func Shared(t testing.TB, engine localserver.Engine) *localserver.Server {
	t.Helper()
	s := servers[engine]
	s.once.Do(func() {
		s.server, s.err = localserver.Start(context.Background(), engine, localserver.Options{Names: []string{Host}, LogStatements: true})
	})
	if errors.Is(s.err, localserver.ErrNotInstalled) && !required(engine) {
		t.Skip(s.err)
	}
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.server
}

// required is true under CI, except for MySQL where .ci/run had no way to install it.
func required(engine localserver.Engine) bool {
	if engine == localserver.MySQL && os.Getenv("CI_WITHOUT_MYSQL") != "" {
		return false
	}
	return os.Getenv("CI") != ""
}

// Run runs the tests, stops the servers that they have started, and returns the exit code.
func Run(m *testing.M) int {
	code := m.Run()
	for _, s := range servers {
		if s.server == nil {
			continue
		}
		if err := s.server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	return code
}
