package databases

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	postgresNameBytes      = 63
	mysqlNameCharacters    = 64
	mysqlUserCharacters    = 32
	mysqlLastNameCharacter = 0xFFFF
)

// CheckName refuses the name of a system database, and one that the engine would cut or cannot have.
func CheckName(d Driver, name string) error {
	if err := checkIdentifier(d, name); err != nil {
		return fmt.Errorf("%q cannot name a database: %w", name, err)
	}
	if isSystemDatabase(d, name) {
		return fmt.Errorf("%q is one of the server's own databases: choose another name", name)
	}
	return nil
}

func isSystemDatabase(d Driver, name string) bool {
	if d == Postgres {
		return slices.Contains([]string{"postgres", "template0", "template1"}, name)
	}
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, strings.ToLower(name))
}

func checkIdentifier(d Driver, name string) error {
	if name == "" {
		return errors.New("it is empty")
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("it is not printable text")
	}
	switch d {
	case Postgres:
		if len(name) > postgresNameBytes {
			return fmt.Errorf("PostgreSQL allows %d bytes", postgresNameBytes)
		}
		return nil
	case MySQL:
		return checkMySQLIdentifier(name)
	}
	return unknownDriver(d)
}

func unknownDriver(d Driver) error {
	return fmt.Errorf("the driver is %q, and must be %s or %s", d, Postgres, MySQL)
}

func checkMySQLIdentifier(name string) error {
	if utf8.RuneCountInString(escapeWildcards(name)) > mysqlNameCharacters {
		return fmt.Errorf(`MySQL allows %d characters, and in a grant _, %% and \ count twice`, mysqlNameCharacters)
	}
	if strings.HasSuffix(name, " ") {
		return errors.New("MySQL allows no space at the end")
	}
	if strings.HasPrefix(name, "#mysql50#") {
		return errors.New("MySQL reads what follows #mysql50# as the name of a directory")
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r > mysqlLastNameCharacter }) {
		return errors.New("MySQL allows no character above U+FFFF")
	}
	return nil
}

// checkUserName keeps Epoq away from every login that it has not made.
func checkUserName(s Server, name string) error {
	if err := checkIdentifier(s.Driver, name); err != nil {
		return fmt.Errorf("%q cannot name a user: %w", name, err)
	}
	if s.Driver == MySQL && utf8.RuneCountInString(name) > mysqlUserCharacters {
		return fmt.Errorf("%q cannot name a user: MySQL allows %d characters", name, mysqlUserCharacters)
	}
	if !strings.HasPrefix(name, Prefix) {
		return fmt.Errorf("%q is not one of Epoq's users, whose names start with %s", name, Prefix)
	}
	if name == s.Username {
		return fmt.Errorf("%q is the admin", name)
	}
	return nil
}

func checkDatabase(d Driver, db Database) error {
	if err := CheckName(d, db.Name); err != nil {
		return err
	}
	if db.Owner == "" {
		return nil
	}
	if err := checkIdentifier(d, db.Owner); err != nil {
		return fmt.Errorf("%q cannot name the owner: %w", db.Owner, err)
	}
	return nil
}

func checkPassword(password string) error {
	if password == "" {
		return errors.New("the password is empty")
	}
	if !utf8.ValidString(password) || strings.ContainsRune(password, 0) {
		return errors.New("the password is not text")
	}
	return nil
}
