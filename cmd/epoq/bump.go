package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/operators/manifests"
)

type bumpFlags struct {
	checkoutFlags
	stemcells, releases, urls, checksums, services []string
	dryRun                                         bool
}

func (c *cli) bumpCommand() *cobra.Command {
	var flags bumpFlags
	command := &cobra.Command{
		Use:   "bump --dir CHECKOUT [--stemcell OS/VERSION]... [--release NAME/VERSION]...",
		Short: "Move the models of a working copy to a new stemcell or release",
		Long: `Move every model in a working copy to a new version of a stemcell or a release,
wherever that version is set, and raise the version of each service that changes.

It changes nothing else, and nothing at all unless every plan then renders as it
should. It does not commit.

A url that shows the old version gets the new one. Its checksum comes from --sha1.
Without that, the old url and sha1 are removed, and you upload the tarball yourself.

It leaves overrides alone. It refuses a version that is "latest", a tenant's
parameter, a variable in CredHub or put together from pieces; a lower release under
a persistent disk; a stemcell that does not fit a compiled release; and models that
COA deploys. Use --service to move the other services.`,
		Example: `  epoq bump --dir . --stemcell ubuntu-jammy/1.720
  epoq bump --dir . --release postgres/56.0.5 --sha1 "sha256:$sum" --service postgres`,
		Args: takes(),
		RunE: c.runs(func(context.Context, []string) error { return c.bump(flags) }),
	}
	flags.add(command, "edit the working copy in `CHECKOUT`")
	command.Flags().Lookup("coa").Hidden = true
	command.Flags().StringArrayVar(&flags.stemcells, "stemcell", nil, "the new stemcell, as `OS/VERSION`; may be repeated")
	command.Flags().StringArrayVar(&flags.releases, "release", nil, "the new release, as `NAME/VERSION`; may be repeated")
	command.Flags().StringArrayVar(&flags.checksums, "sha1", nil, "the new tarball's `CHECKSUM`; with several tarballs, NAME=CHECKSUM")
	command.Flags().StringArrayVar(&flags.urls, "url", nil, "the new tarball's `URL`, which needs --sha1; with several tarballs, NAME=URL")
	command.Flags().StringArrayVar(&flags.services, "service", nil, "only the service with this file `NAME`; may be repeated")
	command.Flags().BoolVar(&flags.dryRun, "dry-run", false, "print the edits, and write nothing")
	c.jsonFlag(command)
	return command
}

func (c *cli) bump(flags bumpFlags) error {
	order, err := c.bumpOrder(flags)
	if err != nil {
		return err
	}
	dir, err := flags.open()
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	bump, err := broker.PlanBump(dir.FS(), order)
	if err != nil {
		return fmt.Errorf("nothing was changed:\n  %s", strings.ReplaceAll(err.Error(), "\n", "\n  "))
	}
	if !flags.dryRun {
		if err := bump.Write(dir); err != nil {
			return err
		}
	}
	if c.json {
		return printJSON(c.stdout, struct {
			broker.Bump
			Rollout string `json:"rollout"`
		}{bump, rolloutOf(bump)})
	}
	c.printBump(bump, flags.dryRun)
	return nil
}

func (c *cli) bumpOrder(flags bumpFlags) (order broker.BumpOrder, err error) {
	if flags.dir == "" {
		return order, usageError{errors.New("bump needs --dir CHECKOUT, a working copy of the templates repository")}
	}
	if err := flags.validate(); err != nil {
		return order, err
	}
	order = broker.BumpOrder{Root: flags.root, Services: flags.services}
	if order.Targets, err = flags.targets(); err != nil {
		return order, usageError{err}
	}
	if flags.configured() {
		s, err := c.openFor(flags.checkoutFlags)
		if err != nil {
			return order, err
		}
		order.Root, flags.coa = s.config.Git.Root, s.config.Pipeline.Kind == config.COA
		if len(order.Services) == 0 {
			order.Services = s.config.Services
		}
	}
	if flags.coa {
		return order, errors.New("COA takes the versions of stemcells and releases from root-deployment.yml, whatever the models say: change them there")
	}
	return order, nil
}

func (f bumpFlags) targets() (targets []broker.BumpTarget, _ error) {
	for n, text := range slices.Concat(f.stemcells, f.releases) {
		t, shape := broker.BumpTarget{Kind: manifests.Release}, "NAME/VERSION, such as postgres/56.0.5"
		if n < len(f.stemcells) {
			t.Kind, shape = manifests.Stemcell, "OS/VERSION, such as ubuntu-jammy/1.720"
		}
		t.Name, t.Version, _ = strings.Cut(strings.TrimSpace(text), "/")
		if t.Name == "" || t.Version == "" {
			return nil, fmt.Errorf("--%s takes %s, not %.60q", t.Kind, shape, text)
		}
		if err := t.Kind.CheckVersion(t.Version); err != nil {
			return nil, fmt.Errorf("--%s: %w", t.Kind, err)
		}
		if slices.ContainsFunc(targets, func(other broker.BumpTarget) bool { return other.Kind == t.Kind && other.Name == t.Name }) {
			return nil, fmt.Errorf("--%s names %s twice", t.Kind, t.Name)
		}
		targets = append(targets, t)
	}
	if len(targets) == 0 {
		return nil, errors.New("bump needs --stemcell OS/VERSION or --release NAME/VERSION")
	}
	err := errors.Join(
		assign(targets, "--url", f.urls, func(t *broker.BumpTarget) *string { return &t.URL }),
		assign(targets, "--sha1", f.checksums, func(t *broker.BumpTarget) *string { return &t.SHA1 }))
	for _, t := range targets {
		err = errors.Join(err, checkTarball(t))
	}
	return targets, err
}

// assign gives each value of a flag to the target that it names, or to the only one.
func assign(targets []broker.BumpTarget, flag string, values []string, field func(*broker.BumpTarget) *string) error {
	for _, value := range values {
		n := slices.IndexFunc(targets, func(t broker.BumpTarget) bool { return strings.HasPrefix(value, t.Name+"=") })
		switch {
		case n >= 0:
			value = value[len(targets[n].Name+"="):]
		case len(targets) == 1:
			n = 0
		default:
			return fmt.Errorf("%s must say which tarball it is for, as in %[1]s %s=…", flag, targets[0].Name)
		}
		if value = strings.TrimSpace(value); value == "" || *field(&targets[n]) != "" {
			return fmt.Errorf("%s needs one value for %s", flag, targets[n].Name)
		}
		*field(&targets[n]) = value
	}
	return nil
}

var checksumShape = regexp.MustCompile(`^((sha1:)?[0-9a-f]{40}|sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)

func checkTarball(t broker.BumpTarget) error {
	for checksum := range strings.SplitSeq(t.SHA1, ";") {
		if t.SHA1 != "" && !checksumShape.MatchString(checksum) {
			return fmt.Errorf("--sha1 takes 40 hexadecimal digits in lower case, or sha256: and 64, not %.80q", t.SHA1)
		}
	}
	if t.URL == "" {
		return nil
	}
	if t.SHA1 == "" {
		return fmt.Errorf("--url needs --sha1 for %s, or the tarball would be fetched unchecked", t.Name)
	}
	parsed, err := url.Parse(t.URL)
	if err != nil || parsed.Host == "" || manifests.WhyNotUploaded(t.URL, t.SHA1) != "" || strings.Contains(t.URL, " ") {
		return fmt.Errorf("--url takes the http or https address of the tarball of %s", t.Name)
	}
	return nil
}

// rolloutOf returns the command that moves the instances, or "" if none needs one.
func rolloutOf(bump broker.Bump) (command string) {
	for _, svc := range bump.Services {
		if !svc.Linked {
			command += " --service " + svc.Name
		}
	}
	if command == "" {
		return ""
	}
	return "epoq rollout start" + command
}

func (c *cli) printBump(bump broker.Bump, dryRun bool) {
	line := func(format string, args ...any) { fmt.Fprintln(c.stdout, printable(fmt.Sprintf(format, args...))) }
	for _, edit := range bump.Edits {
		change := edit.From + " -> " + edit.To
		if edit.From == "" {
			change = "added " + edit.To
		} else if edit.To == "" {
			change = "removed " + edit.From
		}
		line("%s:%d: %s: %s", edit.File, edit.Line, edit.What, change)
	}
	for _, warning := range bump.Warnings {
		line("warning: %s", warning)
	}
	for _, svc := range bump.Services {
		if svc.Linked {
			line("warning: %s has layout: linked, so the push deploys all its instances, with no canary", svc.Name)
		}
	}
	if len(bump.Edits) == 0 {
		line("Nothing to change: the models have these versions already.")
		return
	}
	if len(bump.Uploads) > 0 {
		line("\nUpload these to each director first, since a model has no url and sha1 for them:")
	}
	for _, upload := range bump.Uploads {
		line("%s", strings.TrimRight(fmt.Sprintf("  %s %s/%s  %s", upload.Kind, upload.Name, upload.Version, upload.URL), " "))
	}
	switch rollout := rolloutOf(bump); {
	case dryRun:
		line("\nNothing was written.")
	case rollout == "":
		line("\nCommit and push.")
	default:
		line("\nCommit and push, and then run:\n  %s", rollout)
	}
}
