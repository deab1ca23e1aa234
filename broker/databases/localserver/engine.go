package localserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/databases"
)

// Engine names a server's product.
type Engine string

// The engines.
const (
	PostgreSQL Engine = "PostgreSQL"
	MariaDB    Engine = "MariaDB"
	MySQL      Engine = "MySQL"
)

// Driver returns the driver that speaks to the engine.
func (e Engine) Driver() databases.Driver {
	if e == PostgreSQL {
		return databases.Postgres
	}
	return databases.MySQL
}

// find returns the server's program: from the PATH, or from where Debian puts it.
func (e Engine) find() (string, error) {
	name := map[Engine]string{PostgreSQL: "postgres", MariaDB: "mariadbd", MySQL: "mysqld"}[e]
	versions, err := filepath.Glob("/usr/lib/postgresql/*/bin")
	if err != nil {
		return "", err
	}
	slices.Reverse(versions)
	for _, dir := range slices.Concat(filepath.SplitList(os.Getenv("PATH")), versions, []string{"/usr/sbin"}) {
		if !filepath.IsAbs(dir) {
			continue
		}
		program, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		if program, err = filepath.EvalSymlinks(program); err != nil {
			return "", err
		}
		if e == MySQL && filepath.Base(program) == "mariadbd" {
			continue // MariaDB also goes by MySQL's name
		}
		return program, nil
	}
	return "", fmt.Errorf("%s %w: put its program %s on the PATH", e, ErrNotInstalled, name)
}

// preparePostgres makes the data directory, and returns the server's flags.
func (s *Server) preparePostgres(ctx context.Context, program string, options Options) ([]string, error) {
	if err := s.dir.write("password", s.Password); err != nil {
		return nil, err
	}
	err := s.dir.run(ctx, filepath.Join(filepath.Dir(program), "initdb"), "--pgdata=data", "--username="+s.Username, "--pwfile=password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
	flags := []string{
		"-D", "data", "--listen_addresses=" + loopback, "--unix_socket_directories=", "--fsync=off", "--shared_buffers=32MB", "--max_connections=200",
		"--ssl=on", "--ssl_cert_file=" + s.dir.file(certificateFile), "--ssl_key_file=" + s.dir.file(keyFile),
	}
	if options.LogStatements {
		flags = append(flags, "--log_statement=all")
	}
	return flags, err
}

// prepareMySQL is the same for MySQL and MariaDB. Their root cannot log in.
func (s *Server) prepareMySQL(ctx context.Context, program string, options Options) ([]string, error) {
	err := s.dir.write("admin.sql", strings.Join([]string{
		fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s';", s.Username, s.Password),
		fmt.Sprintf("GRANT ALL ON *.* TO %s WITH GRANT OPTION;", s.Username),
		"DROP USER IF EXISTS root@localhost;\n",
	}, "\n"))
	if err != nil {
		return nil, err
	}
	flags := []string{"--no-defaults", "--datadir=" + s.dir.file("data"), "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0", "--skip-name-resolve"}
	if s.Engine == MariaDB {
		flags = append(flags, "--innodb-log-file-size=8M", "--character-set-server=utf8mb4")
		installer := filepath.Join(filepath.Dir(program), "..", "bin", "mariadb-install-db")
		err = s.dir.run(ctx, installer, append(flags, "--skip-test-db")...)
	} else {
		flags = append(flags, "--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF", "--skip-log-bin", "--mysqlx=OFF", "--auto-generate-certs=OFF")
		err = s.dir.run(ctx, program, append(flags, "--initialize-insecure")...)
	}
	flags = append(flags, "--bind-address="+loopback, "--socket="+s.dir.file("socket"), "--tmpdir="+s.dir.path, "--init-file="+s.dir.file("admin.sql"),
		"--max-connections=200", "--ssl-cert="+s.dir.file(certificateFile), "--ssl-key="+s.dir.file(keyFile))
	if options.LogStatements {
		flags = append(flags, "--general-log", "--general-log-file="+s.dir.file(logFile))
	}
	return flags, err
}
