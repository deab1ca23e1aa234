package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

// completeIDs gives shell completion to every command whose first argument is an instance.
func (c *cli) completeIDs(command *cobra.Command) {
	if words := strings.Fields(command.Use); len(words) > 1 && words[1] == "ID" {
		command.ValidArgsFunction = c.instanceIDs
	}
	for _, inner := range command.Commands() {
		c.completeIDs(inner)
	}
}

// instanceIDs completes a command's first argument. It offers deleted instances
// to undelete, and to other commands only when no other instance matches.
func (c *cli) instanceIDs(command *cobra.Command, args []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var deleted []cobra.Completion
	for _, i := range c.fleetToComplete(command.Context()) {
		if i.InstanceID == "" || !strings.HasPrefix(i.InstanceID, typed) {
			continue
		}
		id := cobra.CompletionWithDesc(i.InstanceID, asCell(fmt.Sprintf("%.40s (%s, %s)", i.Name, i.Service, i.State)))
		if i.State == "deleted" {
			deleted = append(deleted, id)
		} else {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 || command.Name() == "undelete" {
		ids = deleted
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func (c *cli) servicesInUse(command *cobra.Command, _ []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, i := range c.fleetToComplete(command.Context()) {
		if i.Service != "" && strings.HasPrefix(i.Service, typed) && !slices.Contains(names, i.Service) {
			names = append(names, i.Service)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// fleetToComplete is empty on any error: a shell has nowhere to show one.
func (c *cli) fleetToComplete(ctx context.Context) []*broker.InstanceStatus {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	s, err := openSystem(c.configPath, io.Discard, slog.LevelError)
	if err != nil {
		return nil
	}
	instances, _ := s.broker.Doctor.Instances(ctx, broker.InstanceFilter{State: "all"})
	return instances
}
