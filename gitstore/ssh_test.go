package gitstore

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	sshd "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

func newKey(t *testing.T) (signer ssh.Signer, pemText string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	return encodeKey(t, key)
}

func encodeKey(t *testing.T, key crypto.PrivateKey) (signer ssh.Signer, pemText string) {
	t.Helper()
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)
	return signer, string(pem.EncodeToMemory(block))
}

// An sshFixture runs git for one client key, as sshd would.
type sshFixture struct {
	*fixture
	address     string
	hostKey     ssh.Signer
	clientKey   string
	connections atomic.Int64
	latest      atomic.Pointer[net.Conn]
}

func newSSHFixture(t *testing.T, adjust ...func(*sshFixture, *sshd.Server)) *sshFixture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	f := &sshFixture{fixture: newFixture(t), address: listener.Addr().String()}
	f.url = "ssh://git@" + f.address + f.dir
	f.hostKey, _ = newKey(t)
	var client ssh.Signer
	client, f.clientKey = newKey(t)
	// Clients prefer this kind of key, and known_hosts does not list it.
	unlisted, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	unlistedKey, _ := encodeKey(t, unlisted)
	server := &sshd.Server{
		HostSigners: []sshd.Signer{unlistedKey, f.hostKey},
		PublicKeyHandler: func(ctx sshd.Context, key sshd.PublicKey) bool {
			return ctx.User() == "git" && sshd.KeysEqual(key, client.PublicKey())
		},
		ConnCallback: func(_ sshd.Context, conn net.Conn) net.Conn {
			f.connections.Add(1)
			f.latest.Store(&conn)
			return conn
		},
		Handler: runCommand,
	}
	for _, change := range adjust {
		change(f, server)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _, _ = server.Close(), listener.Close() })
	return f
}

func runCommand(s sshd.Session) {
	cmd := exec.Command("sh", "-c", strings.Replace(s.RawCommand(), "git-", "git ", 1))
	cmd.Stdout, cmd.Stderr = s, s.Stderr()
	stdin, _ := cmd.StdinPipe()
	go func() {
		_, _ = io.Copy(stdin, s)
		_ = stdin.Close()
	}()
	_ = cmd.Run()
	_ = s.Exit(cmd.ProcessState.ExitCode())
}

func (f *sshFixture) login(o *Options) {
	o.SSHKey, o.KnownHosts = f.clientKey, knownhosts.Line([]string{f.address}, f.hostKey.PublicKey())
}

func TestSSH(t *testing.T) {
	t.Parallel()
	f := newSSHFixture(t)
	exercise(t, f.fixture, f.login)
	equal(t, "connections of two stores", f.connections.Load(), 2)

	s := f.store(f.login)
	refresh(t, s)
	must(t, (*f.latest.Load()).Close())
	refresh(t, s)
	equal(t, "connections after the server closed one", f.connections.Load(), 4)
}

func TestSSHRefusals(t *testing.T) {
	t.Parallel()
	f := newSSHFixture(t)
	stranger, strangerKey := newKey(t)
	for want, change := range map[string]func(*Options){
		"does not accept the ssh key":    func(o *Options) { o.SSHKey = strangerKey },
		"not among the known hosts":      func(o *Options) { o.KnownHosts = knownhosts.Line([]string{f.address}, stranger.PublicKey()) },
		"is revoked":                     func(o *Options) { o.KnownHosts += "\n@revoked " + o.KnownHosts },
		"the repository does not exist":  func(o *Options) { o.URL += "x" },
		"it's $HOME' does not appear to": func(o *Options) { o.URL += "/it's $HOME" },
	} {
		_, err := f.store(f.login, change).Refresh(t.Context())
		wantUnavailable(t, err, want)
	}
}

func TestSSHHostCertificate(t *testing.T) {
	t.Parallel()
	authority, _ := newKey(t)
	f := newSSHFixture(t, func(f *sshFixture, server *sshd.Server) {
		cert := &ssh.Certificate{Key: f.hostKey.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"127.0.0.1"}, ValidBefore: ssh.CertTimeInfinity}
		must(t, cert.SignCert(rand.Reader, authority))
		signer, err := ssh.NewCertSigner(cert, f.hostKey)
		must(t, err)
		server.AddHostKey(signer)
	})
	trust := func(key ssh.Signer) func(*Options) {
		return func(o *Options) {
			o.KnownHosts = "@cert-authority " + knownhosts.Line([]string{f.address}, key.PublicKey())
		}
	}
	refresh(t, f.store(f.login, trust(authority)))
	stranger, _ := newKey(t)
	_, err := f.store(f.login, trust(stranger)).Refresh(t.Context())
	wantUnavailable(t, err, "no authorities")
}

func TestSSHHangsAreCancelled(t *testing.T) {
	t.Parallel()
	for stage, stall := range map[string]func(server *sshd.Server, gone func()){
		"banner": func(server *sshd.Server, gone func()) {
			server.ConnCallback = func(_ sshd.Context, conn net.Conn) net.Conn {
				_, _ = io.Copy(io.Discard, conn)
				gone()
				return nil
			}
		},
		"channel": func(server *sshd.Server, gone func()) {
			server.ChannelHandlers = map[string]sshd.ChannelHandler{"session": func(_ *sshd.Server, conn *ssh.ServerConn, _ ssh.NewChannel, _ sshd.Context) {
				_ = conn.Wait()
				gone()
			}}
		},
		"exec": func(server *sshd.Server, gone func()) {
			server.SessionRequestCallback = func(s sshd.Session, _ string) bool {
				<-s.Context().Done()
				gone()
				return false
			}
		},
		"advertisement": func(server *sshd.Server, gone func()) {
			server.Handler = func(s sshd.Session) {
				<-s.Context().Done()
				gone()
			}
		},
	} {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			var gone atomic.Bool
			f := newSSHFixture(t, func(_ *sshFixture, server *sshd.Server) { stall(server, func() { gone.Store(true) }) })
			s := f.store(f.login, func(o *Options) { o.Timeout = shortTimeout })
			// On a busy machine the time may run out before the stage is reached.
			eventually(t, "the server sees the client go", func() bool {
				_, err := s.Refresh(t.Context())
				wantUnavailable(t, err, "timed out")
				return gone.Load()
			})
		})
	}
}

func TestKnownHostsPatterns(t *testing.T) {
	t.Parallel()
	signer, _ := newKey(t)
	key := string(ssh.MarshalAuthorizedKey(signer.PublicKey()))
	for _, tc := range []struct {
		patterns string
		port     int
		want     bool
	}{
		{"git.example.com", 22, true},
		{"other,GIT.example.com", 22, true},
		{"git.example.com", 2222, false},
		{"[git.example.com]:2222", 2222, true},
		{"[git.example.com]:2222", 22, false},
		{"*.example.com", 22, true},
		{"g?t.example.com", 22, true},
		{"*.example.com,!git.*", 22, false},
		{"example.com", 22, false},
		{knownhosts.HashHostname("git.example.com"), 22, true},
		{knownhosts.HashHostname("[git.example.com]:2222"), 2222, true},
		{knownhosts.HashHostname("other.example.com"), 22, false},
	} {
		_, err := parseKnownHosts("# a comment\n\n"+tc.patterns+" "+key, "git.example.com", tc.port)
		if (err == nil) != tc.want {
			t.Errorf("%s on port %d: %v", tc.patterns, tc.port, err)
		}
	}
}
