package main

import (
	"slices"

	"github.com/epoq-broker/epoq/operators/director"
)

// This file has the cases of TestDirector on a deployment's variables.

func (c *trial) directorName() string {
	c.t.Helper()
	info, err := c.client.Info(c.ctx)
	c.must(err)
	return info.Name
}

// pathOf returns the name in CredHub of one of the deployment's variables.
func (c *trial) pathOf(variable string) string {
	c.t.Helper()
	return "/" + c.directorName() + "/" + c.deployment + "/" + variable
}

// versions returns the ids that the director lists for a variable.
func (c *trial) versions(variable string) []string {
	c.t.Helper()
	ids, err := c.client.Variables(c.ctx, c.deployment)
	c.must(err)
	return ids[c.pathOf(variable)]
}

func (c *trial) onlyVersion(variable string) string {
	c.t.Helper()
	ids := c.versions(variable)
	if len(ids) != 1 || ids[0] == "" {
		c.t.Fatalf("%s should have one version, and has %q", variable, ids)
	}
	return ids[0]
}

// declaring renders the case's deployment with variables.
func (c *trial) declaring(variables ...parameters) []byte {
	return c.render(c.encode([]parameters{{"type": "replace", "path": "/variables?", "value": variables}}), nil)
}

func variablesKeepTheirVersions(c *trial) {
	c.deploy(director.Done, c.manifest("varied", nil))
	first := c.onlyVersion("password")
	c.contains(c.saved(), "((password))")
	c.deploy(director.Done, c.manifest("varied", parameters{"value": "second"}))
	mustEqual(c.t, "the version after a second deploy", first, c.onlyVersion("password"))
	c.deploy(director.Done, c.manifest("", nil))
	mustEqual(c.t, "the versions once it is not used", nil, c.versions("password"))
}

func aDryRunAddsVersionsThatNoMachineHas(c *trial) {
	withPassword := func(length int) []byte {
		return c.declaring(parameters{"name": "password", "type": "password", "update_mode": "converge", "options": parameters{"length": length}})
	}
	c.deploy(director.Done, withPassword(20))
	deployed := c.onlyVersion("password")

	c.dryRun(withPassword(24))
	mustEqual(c.t, "the saved manifest", string(withPassword(20)), c.saved())
	listed := c.versions("password")
	if len(listed) != 2 || !slices.Contains(listed, deployed) {
		c.t.Fatalf("the director should list %s and the dry run's version, and lists %q", deployed, listed)
	}

	c.deploy(director.Done, withPassword(24))
	if c.onlyVersion("password") == deployed { // whether it is the dry run's or yet another is the config server's affair
		c.t.Fatal("the deploy has kept the old version")
	}
}

func onlyAnAdminListsVariables(c *trial) {
	c.withLogins()
	c.requires(c.team.client != "", "a UAA client that is only a team's admin: set EPOQ_TEST_TEAM and EPOQ_TEST_TEAM_SECRET")
	empty := func(name string) []byte {
		return c.render(c.encode([]parameters{
			{"type": "replace", "path": "/name", "value": name},
			{"type": "replace", "path": "/instance_groups/0/instances", "value": 0},
			{"type": "replace", "path": "/variables?", "value": []parameters{{"name": "password", "type": "password"}}},
		}), nil)
	}
	ofTeam := c.name + "_team"
	c.deploy(director.Done, empty(c.deployment))
	c.onlyVersion("password")

	c.as(c.reader, "bosh.read", func(reader *director.Client) {
		c.must(errorOf(reader.Manifest(c.ctx, c.deployment)))
		c.lacks("bosh.admin", errorOf(reader.Variables(c.ctx, c.deployment)))
	})
	c.as(c.team, "bosh.teams.suite.admin", func(team *director.Client) {
		c.lacks("bosh.admin", errorOf(team.Variables(c.ctx, c.deployment)))
		c.ended(director.Done, c.submitted(team.Deploy(c.ctx, "", empty(ofTeam))))
		own, err := team.Variables(c.ctx, ofTeam)
		c.must(err)
		mustEqual(c.t, "the number of the team's own variables", 1, len(own))
	})
}

func onlyConvergeIssuesACertificateAgain(c *trial) {
	forHost := func(host string) []byte {
		options := parameters{"ca": "ca", "common_name": "node", "alternative_names": []string{host}}
		return c.declaring(
			parameters{"name": "ca", "type": "certificate", "options": parameters{"is_ca": true, "common_name": "ca"}},
			parameters{"name": "plain", "type": "certificate", "options": options},
			parameters{"name": "converging", "type": "certificate", "options": options, "update_mode": "converge"},
		)
	}
	c.deploy(director.Done, forHost("first.invalid"))
	plain, converging := c.onlyVersion("plain"), c.onlyVersion("converging")
	c.deploy(director.Done, forHost("first.invalid"))
	mustEqual(c.t, "the certificate whose options are the same", converging, c.onlyVersion("converging"))

	c.deploy(director.Done, forHost("second.invalid"))
	mustEqual(c.t, "the certificate with no update_mode", plain, c.onlyVersion("plain"))
	if c.onlyVersion("converging") == converging {
		c.t.Error("the certificate with update_mode: converge was not issued again for its new name")
	}
}
