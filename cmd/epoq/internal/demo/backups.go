package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

// redisBackups need no database: the simulated machines are directories, and these commands keep their files.
const redisBackups = `
backups:
  schedule: "0 3 * * *"
  tenants: true
  machine: redis/first
  backup: tar -C /var/vcap/store -cf - .
  restore: tar -C /var/vcap/store -xf - && cat > /dev/null
`

func (s *environment) offerBackups(ctx context.Context) error {
	s.heading("The operator gives redis backups")
	return s.commit(ctx, "Back up redis", func(clone string) error {
		return editFiles(clone, strings.NewReplacer("\ncatalog:\n", redisBackups+"\ncatalog:\n"), "services/redis.yml")
	})
}

// backUpFile puts a file on an instance's machine and backs it up. It returns the commands with which a person can go on.
func (s *environment) backUpFile(ctx context.Context, i *instance) (help string, _ error) {
	machine, err := s.director.MachineDir(i.deployment(), "redis", 0)
	if err != nil {
		return "", err
	}
	file := filepath.Join(machine, "store", "orders.txt")
	if err := os.WriteFile(file, []byte(orderedItem+"\n"), 0o600); err != nil {
		return "", err
	}
	_, err = s.operatorRuns(ctx, 0, "backup run "+i.id+" --wait")
	return fmt.Sprintf(`# Lose the data of %[1]s, and get it back. Its backups are in %[2]s
echo lost > %[3]s
epoq backup restore %[4]s --yes --wait --config %[5]s
cat %[3]s
epoq backup list %[4]s --config %[5]s
`, i.name, scaffold.ShellWord(filepath.Join(s.dir, scaffold.Backups)), scaffold.ShellWord(file), i.id, s.configWord()), err
}
