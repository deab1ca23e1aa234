package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

type checker struct {
	*Config
	errs []error
}

func (c *checker) require(ok bool, key, format string, args ...any) {
	if !ok {
		c.errs = append(c.errs, c.Errorf(key, format, args...))
	}
}

func (c *checker) given(value, key string) {
	c.require(value != "", key, "is required, and must not be empty")
	c.oneLine(value, key)
}

// oneLine catches the line end that a block scalar or a secret's file leaves on a value.
func (c *checker) oneLine(value, key string) {
	c.require(!strings.ContainsAny(value, "\r\n"), key, "has a line break; remove it, from the environment variable too if it comes from one")
}

func (c *checker) repository(repo Repository, key string) {
	c.given(repo.URL, key+".url")
	c.oneLine(repo.Username, key+".username")
	c.oneLine(repo.Password, key+".password")
}

func (c *checker) oneOf(value, key string, allowed ...string) {
	c.require(slices.Contains(allowed, value), key, "must be one of %s", strings.Join(allowed, ", "))
}

func (c *checker) login(login Login, key string) {
	c.given(login.Username, key+".username")
	c.given(login.Password, key+".password")
	c.require(!strings.Contains(login.Username, ":"), key+".username", "must not contain a colon, which basic authentication cannot send")
}

func (c *Config) check() error {
	k := checker{Config: c}
	_, port, err := net.SplitHostPort(c.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	k.require(err == nil, "listen", "must be host:port or :port, such as 127.0.0.1:8080; without this key, $PORT must be a port number")
	k.platforms()
	if c.Dashboard != nil {
		k.given(c.Dashboard.ClientSecret, "dashboard.client_secret")
	}
	for i, login := range c.Auth.Operator {
		key := fmt.Sprintf("auth.operator[%d]", i)
		k.login(login, key)
		k.require(!slices.ContainsFunc(c.Auth.Platform, login.samePair), key, "is also under auth.platform; give operators a login of their own")
		k.require(login.Name == "", key+".name", "is only for the logins under auth.platform")
	}
	k.require(c.Auth.Operator == nil || len(c.Auth.Operator) > 0, "auth.operator", "must not be empty; list a login, or remove the key")
	k.repository(c.Git.Templates, "git.templates")
	k.repository(c.Git.Secrets, "git.secrets")
	k.oneLine(c.Git.HookSecret, "git.hook_secret")
	k.require(c.Git.Secrets.ModelsBranch == "", "git.secrets.models_branch", "belongs under git.templates")
	c.Git.Root = strings.TrimSuffix(c.Git.Root, "/")
	k.require(ValidRoot(c.Git.Root), "git.root", RootRule)
	k.oneOf(c.Pipeline.Kind, "pipeline.kind", Builtin, External, COA)
	k.require(c.Health.Interval >= time.Second, "health.interval", "must be 1s or more")
	k.oneOf(c.Log.Level, "log.level", "debug", "info", "warn", "error")
	k.oneOf(c.Log.Format, "log.format", "text", "json")
	k.directors()
	for _, service := range slices.Sorted(maps.Keys(c.NestedBrokers)) {
		login := c.NestedBrokers[service]
		k.login(Login{Username: login.Username, Password: login.Password}, "nested_brokers."+service)
	}
	return errors.Join(k.errs...)
}

// RootRule says what ValidRoot requires.
const RootRule = "must be a directory inside the repositories, such as " + DefaultRoot + ", and not services or one that starts with a dot"

// ValidRoot reports whether deployments can be kept under root.
func ValidRoot(root string) bool {
	first, _, _ := strings.Cut(root, "/")
	return fs.ValidPath(root) && first != "services" && !strings.HasPrefix(root, ".") && !strings.Contains(root, `\`)
}

// CheckAuth reports that nobody could use the broker. Only a broker needs
// logins, so the configuration of a pipeline may do without.
func (c *Config) CheckAuth() error {
	if len(c.Auth.Platform) == 0 {
		return c.Errorf("auth.platform", "needs at least one login, such as [{username: cf, password: \"${PLATFORM_PASSWORD}\"}]")
	}
	return nil
}
