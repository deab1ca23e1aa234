package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

// registerTimeout bounds the wait for one Cloud Controller, whose jobs may queue.
const registerTimeout = 5 * time.Minute

func (c *cli) registerCommand() *cobra.Command {
	var address string
	var force bool
	command := &cobra.Command{
		Use:   "register [PLATFORM...]",
		Short: "Register the broker with Cloud Foundry, or renew its registration",
		Long: `Register the broker with the Cloud Controller of each PLATFORM, or of every entry
under cloud_foundry that has a client. The broker must be running.

It may be repeated. An existing registration gets the platform's first login, and
its catalog is read again. Who may see the plans is left to cf enable-service-access.`,
		Example:           "  epoq register\n  epoq register paris --url https://epoq.internal.example.com",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: c.withSystem(func(ctx context.Context, s *system, named []string) error {
			platforms, err := s.cloudFoundries(named)
			if err != nil {
				return err
			}
			if address = cmp.Or(address, s.config.ExternalURL); address == "" {
				return usageError{errors.New("register needs the address at which Cloud Controller reaches the broker: pass --url, or set external_url")}
			}
			var errs []error
			for _, platform := range platforms {
				ctx, cancel := context.WithTimeout(ctx, registerTimeout)
				done, err := s.broker.Register(ctx, platform, address, force)
				cancel()
				if err != nil {
					errs = append(errs, fmt.Errorf("registering with %s: %w", platform, err))
				} else {
					c.printRegistered(platform, address, done)
				}
			}
			return errors.Join(errs...)
		}),
	}
	command.Flags().StringVar(&address, "url", "", "the `URL` at which Cloud Controller reaches the broker (default: external_url)")
	command.Flags().BoolVar(&force, "force", false, "move a registration that has another URL")
	return command
}

// cloudFoundries checks that each of some platforms has a client, or returns all that have.
func (s *system) cloudFoundries(named []string) ([]string, error) {
	all := s.config.CloudFoundry
	for _, name := range named {
		if all[name].Client == "" {
			return nil, s.config.Errorf("cloud_foundry."+name, "needs api, client and client_secret for the broker to be registered there")
		}
	}
	if len(named) == 0 {
		named = slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return all[name].Client == "" })
	}
	if len(named) == 0 {
		return nil, s.config.Errorf("cloud_foundry", "needs an entry with api, client and client_secret, named for its platform, or default")
	}
	return named, s.config.CheckAuth()
}

func (c *cli) printRegistered(platform, address string, done broker.Registered) {
	verb := "Renewed the registration of"
	if done.Created {
		verb = "Registered"
	}
	fmt.Fprintln(c.stdout, asCell(fmt.Sprintf("%s %s at %s with %s, which has read the catalog.", verb, done.BrokerName, address, platform)))
	if done.Warnings != "" {
		fmt.Fprintln(c.stdout, asCell("Cloud Controller warns: "+done.Warnings))
	}
	if len(done.Hidden) > 0 {
		fmt.Fprintln(c.stdout, "Only admins can see some plans. To offer them to everyone:")
	}
	for _, service := range done.Hidden {
		fmt.Fprintln(c.stdout, "  "+asCell("cf enable-service-access "+scaffold.ShellWord(service)+" -b "+scaffold.ShellWord(done.BrokerName)))
	}
}
