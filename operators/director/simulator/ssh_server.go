package simulator

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync/atomic"

	sshd "github.com/gliderlabs/ssh"
	"github.com/google/uuid"
	"golang.org/x/crypto/ssh"
)

// openSSH returns the address of a machine's SSH server.
func (d *Director) openSSH(m *machine) (address string, err error) {
	if d.ctx.Err() != nil {
		return "", d.ctx.Err()
	}
	if d.machines.hostKey == nil {
		if d.machines.hostKey, err = newHostKey(); err != nil {
			return "", err
		}
	}
	if d.options.Serve != nil {
		return m.addressInMemory(), nil
	}
	if m.listener == nil {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		m.listener = listener
		d.running.Go(func() { d.accept(m, listener) })
	}
	return m.listener.Addr().String(), nil
}

func newHostKey() (ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(key)
}

// addressInMemory is in the block that IPv6 keeps for documentation, so no network has it.
func (m *machine) addressInMemory() string {
	address := [16]byte(uuid.MustParse(m.id))
	copy(address[:], []byte{0x20, 0x01, 0x0d, 0xb8})
	return netip.AddrPortFrom(netip.AddrFrom16(address), 22).String()
}

func (d *Director) accept(m *machine, listener net.Listener) {
	defer context.AfterFunc(d.ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		d.running.Go(func() { d.serveSSH(m, conn) })
	}
}

// DialContext connects in memory to a machine of a simulator that has [Options.Serve], and so listens on no port.
func (d *Director) DialContext(_ context.Context, _, address string) (net.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.machines.used {
		if m.addressInMemory() == address && d.ctx.Err() == nil {
			near, far := bufferedPipe()
			d.running.Go(func() { d.serveSSH(m, far) })
			return near, nil
		}
	}
	return nil, fmt.Errorf("dial %s: no machine has that address", address)
}

// bufferedPipe lets both ends write before they read, as SSH does.
func bufferedPipe() (net.Conn, net.Conn) {
	near, nearRelay := net.Pipe()
	far, farRelay := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go relay(nearRelay, farRelay)
	go relay(farRelay, nearRelay)
	return near, far
}

func (d *Director) serveSSH(m *machine, conn net.Conn) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(d.ctx, func() { _ = conn.Close() })()
	var f *fault
	var hostKey ssh.Signer
	d.locked(func() { f, hostKey = d.matchFault(SSHLogin, m.dep.name, m.subject()), d.machines.hostKey })
	if f.wait(d.ctx); f.Drop {
		return
	}
	if f.WrongHostKey {
		var err error
		if hostKey, err = newHostKey(); err != nil {
			return
		}
	}
	line := &line{Conn: conn}
	server := &sshd.Server{
		HostSigners: []sshd.Signer{hostKey}, ChannelHandlers: sshd.DefaultChannelHandlers,
		PublicKeyHandler: func(ctx sshd.Context, key sshd.PublicKey) (known bool) {
			d.locked(func() { known = sshd.KeysEqual(m.users[ctx.User()], key) })
			return known
		},
		PtyCallback: func(sshd.Context, sshd.Pty) bool { return false },
		Handler:     func(session sshd.Session) { _ = session.Exit(d.runCommand(m, line, session)) },
	}
	server.HandleConn(line)
}

// A line is a connection that a fault can silence, as a firewall does that has forgotten it.
type line struct {
	net.Conn
	silent atomic.Bool
}

func (l *line) Write(p []byte) (int, error) {
	if l.silent.Load() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}
