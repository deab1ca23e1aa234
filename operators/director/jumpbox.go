package director

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"
	"golang.org/x/sync/singleflight"
)

// probeTimeout is how long a kept SSH connection has to show that it is alive.
const probeTimeout = 5 * time.Second

// newJumpbox reads a URL as in BOSH_ALL_PROXY. No error quotes it, since it may hold a password.
func newJumpbox(address, hostKeys string) (proxy.ContextDialer, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return nil, errJumpboxURL
	}
	switch u.Scheme {
	case "ssh+socks5":
		return newSSHJumpbox(u, hostKeys)
	case "socks5":
		return newSOCKSJumpbox(u, hostKeys)
	}
	return nil, errJumpboxURL
}

var (
	errJumpboxURL   = &optionError{"jumpbox", "must be a URL as in BOSH_ALL_PROXY: ssh+socks5://user@host:22?private-key=FILE, or socks5://host:1080"}
	errStrayHostKey = &optionError{"jumpbox_host_key", "is only for a jumpbox whose URL starts with ssh+socks5://"}
)

func newSOCKSJumpbox(u *url.URL, hostKeys string) (proxy.ContextDialer, error) {
	if hostKeys != "" {
		return nil, errStrayHostKey
	}
	if u.RawQuery != "" {
		return nil, &optionError{"jumpbox", "has a query, which socks5:// does not take; a private-key goes with ssh+socks5://"}
	}
	dialer, err := proxy.FromURL(u, &net.Dialer{})
	if err != nil {
		return nil, errJumpboxURL
	}
	return dialer.(proxy.ContextDialer), nil
}

// An sshJumpbox forwards all connections over one of SSH, which it makes again when that has died.
type sshJumpbox struct {
	address      string
	config       *ssh.ClientConfig
	probeTimeout time.Duration

	reaching singleflight.Group
	client   *ssh.Client // used only inside reaching
}

func newSSHJumpbox(u *url.URL, hostKeys string) (*sshJumpbox, error) {
	if _, given := u.User.Password(); given {
		return nil, &optionError{"jumpbox", "has a password, but Epoq logs in to SSH only with private-key"}
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || len(query) != 1 || query.Get("private-key") == "" {
		return nil, &optionError{"jumpbox", "must end with ?private-key=FILE, and have no other query"}
	}
	key, err := os.ReadFile(query.Get("private-key"))
	if err != nil {
		// Without the path, which may be the key itself.
		return nil, &optionError{"jumpbox", fmt.Sprintf("has a private-key whose file cannot be read: %v", errors.Unwrap(err))}
	}
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil {
		return nil, &optionError{"jumpbox", "has a private-key whose file is not a PEM private key with no passphrase"}
	}
	config := &ssh.ClientConfig{
		User:            cmp.Or(u.User.Username(), "jumpbox"), // as for the bosh CLI
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback: ssh.InsecureIgnoreHostKey(), // as the bosh CLI does; TLS verifies the servers behind it
	}
	if hostKeys != "" {
		if err := pinHostKeys(config, hostKeys); err != nil {
			return nil, err
		}
	}
	return &sshJumpbox{address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "22")), config: config, probeTimeout: probeTimeout}, nil
}

// pinHostKeys takes lines of a .pub file, or of ssh-keyscan.
func pinHostKeys(config *ssh.ClientConfig, lines string) error {
	wrong := &optionError{"jumpbox_host_key", "must be public keys, one to a line, as ssh-keyscan prints them"}
	var pinned []ssh.PublicKey
	for line := range strings.Lines(lines) {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil || strings.HasPrefix(line, "@") {
			return wrong
		}
		pinned = append(pinned, key)
		config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, algorithmsOf(key)...)
	}
	if len(pinned) == 0 {
		return wrong
	}
	config.HostKeyCallback = onlyHostKeys("in director.jumpbox_host_key", pinned...)
	return nil
}

// algorithmsOf returns what to ask a server for. It has several keys, and shows the first whose type is asked for.
func algorithmsOf(key ssh.PublicKey) []string {
	if key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return []string{key.Type()}
}

// onlyHostKeys refuses any other key, saying that it is not what was expected.
func onlyHostKeys(expected string, pinned ...ssh.PublicKey) ssh.HostKeyCallback {
	return func(_ string, _ net.Addr, shown ssh.PublicKey) error {
		for _, key := range pinned {
			if bytes.Equal(key.Marshal(), shown.Marshal()) {
				return nil
			}
		}
		return fmt.Errorf("its host key %s is not %s", ssh.FingerprintSHA256(shown), expected)
	}
}

func (j *sshJumpbox) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	client, err := j.reach(ctx)
	if err != nil {
		return nil, fmt.Errorf("log in to the jumpbox %s: %w", j.address, err)
	}
	conn, err := client.DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("connect from the jumpbox %s to %s: %w", j.address, address, err)
	}
	return withDeadlines(conn), nil
}

// reach returns a connection that has just answered. Callers share the work, which goes on when
// one of them gives up, so that a dead connection is replaced however impatient they are.
func (j *sshJumpbox) reach(ctx context.Context) (*ssh.Client, error) {
	reached := j.reaching.DoChan("", func() (_ any, err error) {
		if j.client == nil || !j.alive(j.client) {
			j.client, err = j.logIn()
		}
		return j.client, err
	})
	select {
	case result := <-reached:
		return result.Val.(*ssh.Client), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// alive closes a connection that does not answer. A firewall drops an idle one without a word.
func (j *sshJumpbox) alive(client *ssh.Client) bool {
	giveUp := time.AfterFunc(j.probeTimeout, func() { _ = client.Close() })
	err := ping(client)
	return giveUp.Stop() && err == nil
}

func (j *sshJumpbox) logIn() (*ssh.Client, error) {
	conn, err := net.DialTimeout("tcp", j.address, connectTimeout)
	if err != nil {
		return nil, err
	}
	return handshake(conn, j.address, j.config, connectTimeout)
}

func handshake(conn net.Conn, address string, config *ssh.ClientConfig, timeout time.Duration) (*ssh.Client, error) {
	giveUp := time.AfterFunc(timeout, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if !giveUp.Stop() {
		return nil, fmt.Errorf("no answer in %s", timeout)
	}
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

// withDeadlines puts a pipe before a channel of SSH, which has no deadlines.
// Databases' drivers end a query that hangs by setting one.
func withDeadlines(channel net.Conn) net.Conn {
	near, far := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go relay(channel, far)
	go relay(far, channel)
	return near
}
