package director

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
)

// A boshName is a name of BOSH DNS in its long form: <instance>.<group>.<network>.<deployment>.bosh.
// The instance is an id, an index or a query. The group and the network may be *.
type boshName struct{ instance, group, network, deployment string }

var (
	notInLabel = regexp.MustCompile(`[^a-z0-9-]`)
	// A query's filters are a letter and a number each. Of the rest, s and y are about
	// health, and a, g, m and n are numbers that the director's API does not give.
	knownQuery  = regexp.MustCompile(`^q-([isy][0-9]+)+$`)
	indexFilter = regexp.MustCompile(`i([0-9]+)`)
)

// label is the director's spelling of a name in DNS.
func label(name string) string {
	return notInLabel.ReplaceAllString(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "")
}

func labelMatches(pattern, name string) bool { return pattern == "*" || pattern == label(name) }

func parseBOSHName(host string) (boshName, error) {
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	if len(labels) != 5 {
		return boshName{}, errors.New("the director can be asked only for a name such as q-s0.<group>.<network>.<deployment>.bosh")
	}
	name := boshName{labels[0], labels[1], labels[2], labels[3]}
	if strings.HasPrefix(name.instance, "q-") && !knownQuery.MatchString(name.instance) {
		return boshName{}, fmt.Errorf("only BOSH DNS can answer the query %s: use q-s0, an index as in q-i0, or an instance's id", name.instance)
	}
	return name, nil
}

// selects ignores a query's health, which only a task could tell.
func (n boshName) selects(vm VM) bool {
	if !labelMatches(n.group, vm.Group) {
		return false
	}
	index := strconv.Itoa(vm.Index)
	if !strings.HasPrefix(n.instance, "q-") {
		return n.instance == vm.ID || n.instance == index
	}
	filters := indexFilter.FindAllStringSubmatch(n.instance, -1)
	return len(filters) == 0 || slices.ContainsFunc(filters, func(filter []string) bool { return filter[1] == index })
}

// addressesOf returns at least one address, or an error that follows "the name does not resolve, and".
func (c *Client) addressesOf(ctx context.Context, deployment, host string) ([]string, error) {
	name, err := parseBOSHName(host)
	if err != nil {
		return nil, err
	}
	if name.deployment != label(deployment) {
		return nil, fmt.Errorf("it is not a name of the deployment %s", deployment)
	}
	vms, err := c.VMs(ctx, deployment)
	if err != nil {
		return nil, fmt.Errorf("the director could not %w", err)
	}
	vms = slices.DeleteFunc(vms, func(vm VM) bool { return !name.selects(vm) })
	addresses, err := c.onNetwork(ctx, deployment, name.network, vms)
	if err != nil {
		return nil, fmt.Errorf("the director could not %w", err)
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("the deployment %s has no VM of that name: check its instance group and its network", deployment)
	}
	return addresses, nil
}

// onNetwork returns the addresses that some VMs have on a network. The director lists them without their
// networks, so the manifest says which groups are on it, and the cloud config which of several addresses is.
func (c *Client) onNetwork(ctx context.Context, deployment, network string, vms []VM) (addresses []string, _ error) {
	elsewhere, err := c.groupsOffNetwork(ctx, deployment, network)
	if err != nil {
		return nil, err
	}
	var subnets []netip.Prefix
	if network != "*" && slices.ContainsFunc(vms, func(vm VM) bool { return len(vm.IPs) > 1 }) {
		if subnets, err = c.subnets(ctx, network); err != nil {
			return nil, err
		}
	}
	for _, vm := range vms {
		if elsewhere[vm.Group] {
			continue
		}
		for _, ip := range vm.IPs {
			if mayBeIn(subnets, ip) {
				addresses = append(addresses, ip)
			}
		}
	}
	return addresses, nil
}

// mayBeIn takes no subnets for a dynamic network, whose addresses may be any.
func mayBeIn(subnets []netip.Prefix, ip string) bool {
	address, err := netip.ParseAddr(ip)
	if err != nil { // a prefix that is delegated to the VM
		return false
	}
	return len(subnets) == 0 || slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
}

// groupsOffNetwork returns the instance groups that the manifest puts only on other networks.
func (c *Client) groupsOffNetwork(ctx context.Context, deployment, network string) (map[string]bool, error) {
	text, err := c.Manifest(ctx, deployment)
	if err != nil {
		return nil, err
	}
	var manifest struct {
		Groups []struct {
			Name     string
			Networks yamlv3.Node
		} `yaml:"instance_groups"`
	}
	if yamlv3.Unmarshal(text, &manifest) != nil {
		return nil, fmt.Errorf("give the instance groups of %q: its manifest has no such list", deployment)
	}
	type named struct{ Name string }
	mayBeIt := func(n named) bool { return labelMatches(network, n.Name) || strings.Contains(n.Name, "((") }
	elsewhere := map[string]bool{}
	for _, group := range manifest.Groups {
		var networks []named
		if group.Networks.Decode(&networks) != nil || len(networks) == 0 { // a variable, which may name any
			continue
		}
		elsewhere[group.Name] = !slices.ContainsFunc(networks, mayBeIt)
	}
	return elsewhere, nil
}

// subnets returns the ranges that the cloud configs give a network.
func (c *Client) subnets(ctx context.Context, network string) (ranges []netip.Prefix, err error) {
	defer func() { err = while(err, "read the cloud config") }()
	configs, err := readPath[[]struct{ Content string }](ctx, c, "/configs?type=cloud&latest=true")
	if err != nil {
		return nil, err
	}
	for _, config := range configs {
		var section struct {
			Networks []struct {
				Name    string
				Subnets []struct{ Range netip.Prefix }
			}
		}
		if yamlv3.Unmarshal([]byte(config.Content), &section) != nil {
			return nil, &RefusedError{Description: "its networks do not have ranges such as 10.0.0.0/24"}
		}
		for _, listed := range section.Networks {
			for _, subnet := range listed.Subnets {
				if label(listed.Name) == network && subnet.Range.IsValid() {
					ranges = append(ranges, subnet.Range)
				}
			}
		}
	}
	return ranges, nil
}
