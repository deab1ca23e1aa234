package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	sshd "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// pipeScript takes a URL of SSH, a recipient of age, and the file to write.
const pipeScript = `ssh -F none -o BatchMode=yes -o UserKnownHostsFile=known_hosts -o IdentityAgent=none -o PubkeyAuthentication=no "$1" dump |
  zstd -q | age -r "$2" > "$3"`

// A backupPipe is the backup that an operator would write by hand. Its server is of the same
// kind as the simulated director's machines, and prints the same dump.
type backupPipe struct {
	backupSite
	listener net.Listener
}

func startBackupPipe(s backupSite) (backupPipe, error) {
	p := backupPipe{backupSite: s}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return p, err
	}
	hostKey, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return p, err
	}
	if p.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return p, err
	}
	server := &sshd.Server{HostSigners: []sshd.Signer{hostKey}, Handler: func(session sshd.Session) { _ = session.Exit(s.dump.print(session)) }}
	go func() { _ = server.Serve(p.listener) }() // until close
	line := knownhosts.Line([]string{p.listener.Addr().String()}, hostKey.PublicKey())
	if err := os.WriteFile(filepath.Join(s.dir, "known_hosts"), []byte(line+"\n"), 0o600); err != nil {
		return p, errors.Join(err, p.close())
	}
	return p, nil
}

// run returns once the file is on the disk, as Epoq does.
func (p backupPipe) run(ctx context.Context) error {
	path := filepath.Join(p.store, "piped.zst.age")
	command := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", pipeScript, "pipe", "ssh://bench@"+p.listener.Addr().String(), p.key.Recipient().String(), path)
	command.Dir = p.dir
	if _, err := output(command); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), os.Remove(path))
}

func (p backupPipe) close() error { return p.listener.Close() }
