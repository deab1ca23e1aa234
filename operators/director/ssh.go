package director

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"
)

// An agent removes only users whose names start with "bosh_".
var sshUserName = regexp.MustCompile(`^bosh_[a-z0-9]{1,27}$`)

// An SSHUser is a user with sudo on one machine. It is safe for concurrent use.
type SSHUser struct {
	client  *Client
	address string
	config  *ssh.ClientConfig
	// label marks the user's scripts in the machine's list of processes.
	label string
}

// AddSSHUser has the director make a user on an instance's machine, with a key that only the result holds.
// The name is "bosh_" and up to 27 small letters and digits, and must not exist there.
//
// The user never expires, and may exist after an error too, so always follow with [Client.RemoveSSHUser].
func (c *Client) AddSSHUser(ctx context.Context, deployment string, on Instance, name string) (user *SSHUser, err error) {
	defer func() { err = while(err, "set up SSH to %s/%d of %q", on.Group, on.Index, deployment) }()
	// Not Ed25519, which a stemcell in FIPS mode refuses.
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, unavailable("make a key: %w", err)
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return nil, unavailable("make a key: %w", err)
	}
	publicKey := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	answer, err := c.sshTask(ctx, deployment, on, name, "setup", map[string]string{"user": name, "public_key": publicKey})
	if err != nil {
		return nil, err
	}
	address, err := sshAddress(answer.IP)
	if err != nil {
		return nil, err
	}
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(answer.HostKey))
	if err != nil {
		return nil, unavailable("the director gave no host key for the machine, so Epoq could not tell it from another")
	}
	config := &ssh.ClientConfig{
		User: name, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyAlgorithms: algorithmsOf(hostKey), HostKeyCallback: onlyHostKeys("the one that the director gave", hostKey),
	}
	return &SSHUser{client: c, address: address, config: config, label: name + "-" + on.ID}, nil
}

// RemoveSSHUser removes a user from an instance's machine. It is no error if there is no such user.
func (c *Client) RemoveSSHUser(ctx context.Context, deployment string, on Instance, name string) error {
	_, err := c.sshTask(ctx, deployment, on, name, "cleanup", map[string]string{"user_regex": "^" + name + "$"})
	return while(err, "remove the SSH user %s from %s/%d of %q", name, on.Group, on.Index, deployment)
}

// An sshAnswer is what a machine's agent says to a setup or a cleanup.
type sshAnswer struct {
	Status  string `json:"status"`
	ID      string `json:"id"`
	IP      string `json:"ip"`
	HostKey string `json:"host_public_key"`
}

// sshTask is for one machine, since the director gives up a task for several at the first silent agent.
func (c *Client) sshTask(ctx context.Context, deployment string, on Instance, user, command string, params map[string]string) (sshAnswer, error) {
	name, err := segment(deployment)
	if err != nil {
		return sshAnswer{}, err
	}
	if !sshUserName.MatchString(user) {
		return sshAnswer{}, &RefusedError{Description: `an SSH user's name must be "bosh_" and up to 27 small letters and digits`}
	}
	type target struct {
		Group string   `json:"job"`
		IDs   []string `json:"ids"`
	}
	body, err := json.Marshal(struct {
		Command    string            `json:"command"`
		Deployment string            `json:"deployment_name"`
		Target     target            `json:"target"`
		Params     map[string]string `json:"params"`
	}{command, deployment, target{on.Group, []string{on.ID}}, params})
	if err != nil {
		return sshAnswer{}, &RefusedError{Description: err.Error()}
	}
	id, err := c.submit(ctx, request{method: http.MethodPost, path: "/deployments/" + name + "/ssh", contentType: "application/json", body: body})
	if err != nil {
		return sshAnswer{}, err
	}
	lines, err := awaitResult[[]sshAnswer](ctx, c, id)
	if err != nil {
		return sshAnswer{}, err
	}
	if len(lines) != 1 || len(lines[0]) != 1 {
		return sshAnswer{}, unavailable("the output of task %d is not the answer of one machine", id)
	}
	answer := lines[0][0]
	if answer.ID != on.ID {
		return sshAnswer{}, unavailable("task %d was answered by another machine", id)
	}
	if answer.Status != "success" {
		return sshAnswer{}, unavailable("the machine's agent answered task %d with the status %q", id, answer.Status)
	}
	return answer, nil
}

// sshAddress also takes an address with a port, as bbr does. Only a simulated director gives one.
func sshAddress(ip string) (string, error) {
	if _, err := netip.ParseAddrPort(ip); err == nil {
		return ip, nil
	}
	if _, err := netip.ParseAddr(ip); err != nil {
		return "", unavailable("the director gave no IP address for the machine")
	}
	return net.JoinHostPort(ip, "22"), nil
}
