package director

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

// nameTimeout is how long a .bosh name has to lead somewhere, before the director is asked.
const nameTimeout = 3 * time.Second

// DialContext connects as the client does to the director: through the jumpbox, if there is one.
// It suits an [net/http.Transport] for the director's CredHub.
func (c *Client) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout) // to the jumpbox, and from it
	defer cancel()
	return c.dialer.DialContext(ctx, network, address)
}

// Dial connects to a "host:port" of a deployment, through the jumpbox if there is one. For a
// name of BOSH DNS that does not resolve, it tries in turn the addresses that the director lists
// for that name, and only if the name is that deployment's. It starts no task.
func (c *Client) Dial(ctx context.Context, deployment, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if !isBOSHName(host) {
		return c.DialContext(ctx, "tcp", address)
	}
	if c.hasJumpbox {
		return c.dialFromJumpbox(ctx, deployment, host, port)
	}
	lookup, cancel := context.WithTimeout(ctx, nameTimeout)
	defer cancel()
	addresses, err := c.resolver.LookupHost(lookup, host)
	if err == nil {
		return c.dialFirst(ctx, addresses, port)
	}
	if addresses, err = c.addressesOf(ctx, deployment, host); err != nil {
		return nil, fmt.Errorf("%s does not resolve, and %w", host, err)
	}
	return c.dialFirst(ctx, addresses, port)
}

// dialFromJumpbox lets the jumpbox resolve the name first. Its refusal does not say whether it could.
func (c *Client) dialFromJumpbox(ctx context.Context, deployment, host, port string) (net.Conn, error) {
	byName, cancel := context.WithTimeout(ctx, nameTimeout)
	defer cancel()
	conn, refused := c.DialContext(byName, "tcp", net.JoinHostPort(host, port))
	if refused == nil {
		return conn, nil
	}
	addresses, err := c.addressesOf(ctx, deployment, host)
	if err != nil {
		return nil, fmt.Errorf("%w, and %w", refused, err)
	}
	return c.dialFirst(ctx, addresses, port)
}

// dialFirst gives each address its share of the time, so that one that hangs leaves some for the next.
func (c *Client) dialFirst(ctx context.Context, addresses []string, port string) (net.Conn, error) {
	var failures []error
	for tried, address := range addresses {
		share := connectTimeout
		if deadline, has := ctx.Deadline(); has {
			share = min(share, time.Until(deadline)/time.Duration(len(addresses)-tried))
		}
		attempt, cancel := context.WithTimeout(ctx, share)
		conn, err := c.DialContext(attempt, "tcp", net.JoinHostPort(address, port))
		cancel()
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func isBOSHName(host string) bool {
	return strings.HasSuffix(strings.ToLower(strings.TrimSuffix(host, ".")), ".bosh")
}
