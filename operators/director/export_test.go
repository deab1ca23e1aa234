package director

import "time"

// SetProbeTimeout shortens the wait for an SSH jumpbox that has gone silent.
func (c *Client) SetProbeTimeout(timeout time.Duration) {
	c.dialer.(*sshJumpbox).probeTimeout = timeout
}
