package gitstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"
)

// An sshLink runs git's services on another host. It reads no ssh
// configuration and asks no agent. It keeps one connection between exchanges,
// as the handshake takes longer than a check of the tip.
type sshLink struct {
	address string
	path    string
	config  *ssh.ClientConfig

	mu     sync.Mutex
	idle   *ssh.Client
	expiry *time.Timer // closes idle
}

func newSSHLink(ep *transport.Endpoint, key, knownHosts string) (*sshLink, error) {
	if key == "" || knownHosts == "" {
		return nil, errors.New("an ssh url for git needs both a private key and known hosts, as ssh-keyscan prints them")
	}
	if ep.Host == "" || ep.Path == "" || ep.Path[0] == '-' {
		return nil, errors.New("an ssh url for git needs a host and a path, as in git@example.com:team/templates.git")
	}
	signer, err := ssh.ParsePrivateKey([]byte(key))
	if err != nil {
		return nil, fmt.Errorf("the ssh key for git must be a PEM private key with no passphrase: %s", err.Error())
	}
	host, port := strings.Trim(ep.Host, "[]"), cmp.Or(ep.Port, 22)
	keys, err := parseKnownHosts(knownHosts, host, port)
	if err != nil {
		return nil, err
	}
	l := &sshLink{
		address: net.JoinHostPort(host, strconv.Itoa(port)),
		path:    ep.Path,
		config: &ssh.ClientConfig{
			User:              cmp.Or(ep.User, "git"),
			Auth:              []ssh.AuthMethod{ssh.PublicKeys(signer)},
			HostKeyCallback:   keys.verify,
			HostKeyAlgorithms: keys.algorithms(),
		},
	}
	if strings.HasPrefix(l.path, "/~") { // relative to a home directory
		l.path = l.path[1:]
	}
	return l, nil
}

func (l *sshLink) open(x *exchange, service string) (session, error) {
	if client := l.takeIdle(); client != nil {
		// The server may have closed it, in which case a new one is tried.
		if s, err := l.start(x, client, service); err == nil {
			return s, nil
		}
	}
	client, err := l.dial(x.ctx)
	if err != nil {
		return nil, err
	}
	return l.start(x, client, service)
}

// The ssh package takes no context. Closing the connection is the one way to
// interrupt it, and both dial and start arrange for that.
func (l *sshLink) dial(ctx context.Context) (*ssh.Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, channels, requests, err := ssh.NewClientConn(conn, l.address, l.config)
	if err != nil {
		if strings.Contains(err.Error(), "unable to authenticate") {
			return nil, fmt.Errorf("the server does not accept the ssh key for the user %s: %w", l.config.User, err)
		}
		return nil, err
	}
	return ssh.NewClient(c, channels, requests), nil
}

// start runs service on client, which it closes if that fails.
func (l *sshLink) start(x *exchange, client *ssh.Client, service string) (_ session, err error) {
	stop := context.AfterFunc(x.ctx, func() { _ = client.Close() })
	defer func() {
		if err != nil {
			stop()
			_ = client.Close()
		}
	}()
	command, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	s := &streamSession{exchange: x}
	command.Stderr = &s.stderr
	stdin, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(service + " '" + strings.ReplaceAll(l.path, "'", `'\''`) + "'"); err != nil {
		return nil, err
	}
	s.attach(stdin, stdout, func() {
		_ = command.Wait() // the reply is what counts
		_ = command.Close()
		if stop() {
			l.keepIdle(client)
		}
	})
	return s, nil
}

func (l *sshLink) takeIdle() *ssh.Client {
	l.mu.Lock()
	defer l.mu.Unlock()
	client := l.idle
	l.idle = nil
	if client == nil || !l.expiry.Stop() {
		return nil
	}
	return client
}

func (l *sshLink) keepIdle(client *ssh.Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle != nil {
		l.expiry.Reset(0)
	}
	l.idle, l.expiry = client, time.AfterFunc(idleTimeout, func() { _ = client.Close() })
}
