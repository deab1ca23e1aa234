package main

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strings"
)

const (
	operatorVariable = "EPOQ_OPERATOR"
	maxOperatorName  = 100
)

// operatorName returns who is running a command, for the log. Nothing proves it.
func (c *cli) operatorName() (string, error) {
	name := strings.TrimSpace(cmp.Or(c.operator, os.Getenv(operatorVariable)))
	if name == "" {
		return loginName(), nil
	}
	if len(name) > maxOperatorName || asCell(name) != name {
		return "", usageError{fmt.Errorf("--operator and %s take one line of at most %d bytes, not %.40q", operatorVariable, maxOperatorName, name)}
	}
	return name, nil
}

// loginName is as in "alice@jumpbox", and under sudo names the person who called that.
func loginName() string {
	name := fmt.Sprintf("uid-%d", os.Getuid()) // a container's user may have no name
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	name = cmp.Or(os.Getenv("SUDO_USER"), name)
	if host, err := os.Hostname(); err == nil {
		name += "@" + host
	}
	return name
}
