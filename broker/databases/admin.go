package databases

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// checked is the Admin that callers get. It refuses bad names before a driver sees them, and
// says in each error what was being done, and where.
type checked struct {
	server Server
	driver Admin // nil if the server names no known driver, which every method then refuses
}

// Admin returns the admin of a server. It connects only when one of its methods is called.
func (p *Pool) Admin(s Server, dial Dialer) Admin {
	switch s.Driver {
	case Postgres:
		return checked{s, postgres{client{p, s, dial, openPostgres}}}
	case MySQL:
		return checked{s, mysql{client{p, s, dial, openMySQL}}}
	}
	return checked{server: s}
}

func (c checked) Ping(ctx context.Context) error {
	if c.driver == nil {
		return unknownDriver(c.server.Driver)
	}
	return c.failed("logging in", c.driver.Ping(ctx))
}

func (c checked) CreateDatabase(ctx context.Context, db Database) error {
	if err := checkDatabase(c.server.Driver, db); err != nil {
		return err
	}
	return c.failed(fmt.Sprintf("creating database %q", db.Name), c.driver.CreateDatabase(ctx, db))
}

func (c checked) DropDatabase(ctx context.Context, db Database) error {
	if err := checkDatabase(c.server.Driver, db); err != nil {
		return err
	}
	if !strings.HasPrefix(db.Name, Prefix) {
		return fmt.Errorf("database %q is not dropped, since its name does not start with %s", db.Name, Prefix)
	}
	return c.failed(fmt.Sprintf("dropping database %q", db.Name), c.driver.DropDatabase(ctx, db))
}

func (c checked) Databases(ctx context.Context) ([]string, error) {
	if c.driver == nil {
		return nil, unknownDriver(c.server.Driver)
	}
	names, err := c.driver.Databases(ctx)
	return ours(names), c.failed("listing databases", err)
}

func (c checked) CreateUser(ctx context.Context, db Database, user User) error {
	if err := c.checkUser(db, user.Name); err != nil {
		return err
	}
	if err := checkPassword(user.Password); err != nil {
		return fmt.Errorf("user %q: %w", user.Name, err)
	}
	err := c.driver.CreateUser(ctx, db, user)
	return c.failed(fmt.Sprintf("creating user %q of database %q", user.Name, db.Name), hide(user.Password, err))
}

func (c checked) AllowLogin(ctx context.Context, name string) error {
	if err := checkUserName(c.server, name); err != nil {
		return err
	}
	return c.failed(fmt.Sprintf("letting user %q log in", name), c.driver.AllowLogin(ctx, name))
}

func (c checked) RemoveUser(ctx context.Context, db Database, name string) error {
	if err := c.checkUser(db, name); err != nil {
		return err
	}
	return c.failed(fmt.Sprintf("removing user %q of database %q", name, db.Name), c.driver.RemoveUser(ctx, db, name))
}

func (c checked) Users(ctx context.Context, db Database) ([]string, error) {
	if err := checkDatabase(c.server.Driver, db); err != nil {
		return nil, err
	}
	names, err := c.driver.Users(ctx, db)
	return ours(names, c.server.Username, db.Owner), c.failed(fmt.Sprintf("listing the users of database %q", db.Name), err)
}

func (c checked) checkUser(db Database, name string) error {
	if err := checkDatabase(c.server.Driver, db); err != nil {
		return err
	}
	if name == db.Owner {
		return fmt.Errorf("%q is the owner of database %q", name, db.Name)
	}
	return checkUserName(c.server, name)
}

func (c checked) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", c.server, doing, hide(c.server.Password, err))
}

// ours returns the names that start with Prefix, sorted, but for the exceptions.
func ours(names []string, except ...string) []string {
	var kept []string
	for _, name := range names {
		if strings.HasPrefix(name, Prefix) && !slices.Contains(except, name) {
			kept = append(kept, name)
		}
	}
	slices.Sort(kept)
	return kept
}

// hide takes a password out of an error, in case a server quotes the statement that it refuses.
func hide(password string, err error) error {
	if err == nil || password == "" {
		return err
	}
	return hiddenError{strings.ReplaceAll(err.Error(), password, "<password>"), err}
}

type hiddenError struct {
	text  string
	cause error
}

func (e hiddenError) Error() string { return e.text }
func (e hiddenError) Unwrap() error { return e.cause }
