package director

import (
	"cmp"
	"context"
	"slices"
)

// A VM is the machine that an instance has now.
type VM struct {
	Group string   `json:"job"`
	ID    string   `json:"id"`
	Index int      `json:"index"`
	IPs   []string `json:"ips"`
}

// VMs returns a deployment's machines by group and index, or [ErrNotFound].
// The director answers from its database, with no task.
func (c *Client) VMs(ctx context.Context, deployment string) (vms []VM, err error) {
	defer func() { err = while(err, "list the VMs of %q", deployment) }()
	name, err := segment(deployment)
	if err != nil {
		return nil, err
	}
	// Not /vms, which also lists the machines that are about to replace others.
	listed, err := readPath[[]VM](ctx, c, "/deployments/"+name+"/instances")
	if err != nil {
		return nil, err
	}
	vms = slices.DeleteFunc(listed, func(vm VM) bool { return len(vm.IPs) == 0 })
	slices.SortFunc(vms, func(a, b VM) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Index, b.Index)) })
	return vms, nil
}

// IPs returns the addresses of a deployment's [Client.VMs], by instance group.
func (c *Client) IPs(ctx context.Context, deployment string) (map[string][]string, error) {
	vms, err := c.VMs(ctx, deployment)
	if err != nil {
		return nil, err
	}
	ips := map[string][]string{}
	for _, vm := range vms {
		ips[vm.Group] = append(ips[vm.Group], vm.IPs...)
	}
	return ips, nil
}
