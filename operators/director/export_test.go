package director

import (
	"time"

	"golang.org/x/crypto/ssh"
)

// SetProbeTimeout shortens the wait for an SSH jumpbox that has gone silent.
func (c *Client) SetProbeTimeout(timeout time.Duration) {
	c.dialer.(*sshJumpbox).probeTimeout = timeout
}

// MoveTo sends a user to another server.
func (u *SSHUser) MoveTo(address string, hostKey ssh.HostKeyCallback) {
	u.address, u.config.HostKeyCallback = address, hostKey
}
