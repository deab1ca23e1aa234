package director_test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudfoundry/go-socks5"
	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// A jumpbox is an SSH server that forwards to loopback, and resolves no name.
type jumpbox struct {
	url, hostKey string

	mu        sync.Mutex
	conns     []*mutable
	forwarded []uint32 // ports
}

// A mutable connection can drop what is written to it.
type mutable struct {
	net.Conn
	muted atomic.Bool
}

func (m *mutable) Write(data []byte) (int, error) {
	if m.muted.Load() {
		return len(data), nil
	}
	return m.Conn.Write(data)
}

func newKey(t *testing.T) (signer ssh.Signer, file string) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	file = filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(file, pem.EncodeToMemory(ok(ssh.MarshalPrivateKey(key, ""))), 0o600))
	return ok(ssh.NewSignerFromKey(key)), file
}

func startJumpbox(t *testing.T) *jumpbox {
	host, _ := newKey(t)
	user, file := newKey(t)
	j := &jumpbox{hostKey: "# a comment\n[127.0.0.1]:22 " + string(ssh.MarshalAuthorizedKey(host.PublicKey()))}
	server := &sshserver.Server{
		HostSigners:     []sshserver.Signer{host},
		ChannelHandlers: map[string]sshserver.ChannelHandler{"direct-tcpip": sshserver.DirectTCPIPHandler},
		PublicKeyHandler: func(ctx sshserver.Context, key sshserver.PublicKey) bool {
			return ctx.User() == "jumpbox" && sshserver.KeysEqual(key, user.PublicKey())
		},
		LocalPortForwardingCallback: func(_ sshserver.Context, host string, port uint32) bool {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.forwarded = append(j.forwarded, port)
			return net.ParseIP(host).IsLoopback()
		},
	}
	port := serve(t, "127.0.0.1:0", func(conn net.Conn) {
		m := &mutable{Conn: conn}
		j.mu.Lock()
		j.conns = append(j.conns, m)
		j.mu.Unlock()
		server.HandleConn(m)
	})
	j.url = "ssh+socks5://127.0.0.1:" + port + "?private-key=" + url.QueryEscape(file)
	return j
}

func (j *jumpbox) seen() ([]*mutable, []uint32) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.conns), slices.Compact(slices.Sorted(slices.Values(j.forwarded)))
}

func behind(jumpbox, hostKey string) director.Options {
	return director.Options{URL: "127.0.0.1", Client: "a", ClientSecret: "b", Jumpbox: jumpbox, JumpboxHostKey: hostKey}
}

func TestEverythingGoesThroughOneConnectionToTheJumpbox(t *testing.T) {
	sim, _ := start(t, simulator.Options{UAA: true})
	j, options := startJumpbox(t), optionsFor(sim)
	options.Jumpbox, options.JumpboxHostKey = j.url, j.hostKey
	c := connect(t, options)
	deployCluster(t, c, "r")
	port := serve(t, "127.0.0.1:0", sayAddress)
	var dials sync.WaitGroup
	for range 8 {
		dials.Go(func() {
			if got := heard(c.Dial(t.Context(), "r", "q-s0.my-redis.services-1.r.bosh:"+port)); got != "127.0.0.1" {
				t.Error(got)
			}
		})
	}
	dials.Wait()
	if conns, ports := j.seen(); len(conns) != 1 || len(ports) != 3 {
		t.Errorf("%d connections forwarded to the ports %v, want one to the director, its UAA and the VM", len(conns), ports)
	}
}

func TestAJumpboxThatDiesIsReconnected(t *testing.T) {
	for name, kill := range map[string]func(*mutable){
		"closed": func(m *mutable) { _ = m.Close() },
		"silent": func(m *mutable) { m.muted.Store(true) },
	} {
		j, address := startJumpbox(t), "127.0.0.1:"+serve(t, "127.0.0.1:0", sayAddress)
		c := connect(t, behind(j.url, ""))
		c.SetProbeTimeout(20 * time.Millisecond)
		first := heard(c.Dial(t.Context(), "r", address))
		conns, _ := j.seen()
		kill(conns[0])
		if second := heard(c.Dial(t.Context(), "r", address)); first != "127.0.0.1" || second != first {
			t.Errorf("%s: got %q and then %q", name, first, second)
		}
	}
}

func TestAHungJumpboxEndsWithTheContext(t *testing.T) {
	_, file := newKey(t)
	for _, form := range []string{"socks5://HOST", "ssh+socks5://HOST?private-key=" + url.QueryEscape(file)} {
		ctx, cancel := context.WithCancel(t.Context())
		port := serve(t, "127.0.0.1:0", func(conn net.Conn) {
			cancel()
			_, _ = io.Copy(io.Discard, conn)
		})
		c := connect(t, behind(strings.Replace(form, "HOST", "127.0.0.1:"+port, 1), ""))
		if _, err := c.Dial(ctx, "r", "127.0.0.1:"+port); !errors.Is(err, context.Canceled) && !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: %v", form, err)
		}
	}
}

func TestAConnectionThroughSSHHasDeadlines(t *testing.T) {
	port := serve(t, "127.0.0.1:0", func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	conn := ok(connect(t, behind(startJumpbox(t).url, "")).Dial(t.Context(), "r", "127.0.0.1:"+port))
	must(t, conn.SetDeadline(time.Now()))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	must(t, conn.Close())
}

func TestAnotherHostKeyIsRefused(t *testing.T) {
	c := connect(t, behind(startJumpbox(t).url, startJumpbox(t).hostKey))
	if got := heard(c.Dial(t.Context(), "r", "127.0.0.1:"+serve(t, "127.0.0.1:0", sayAddress))); !strings.Contains(got, "not in director.jumpbox_host_key") {
		t.Error(got)
	}
}

func TestASOCKSProxyIsAJumpbox(t *testing.T) {
	server := ok(socks5.New(&socks5.Config{Credentials: socks5.StaticCredentials{"me": "p@ss"}, Logger: log.New(io.Discard, "", 0)}))
	proxy := "127.0.0.1:" + serve(t, "127.0.0.1:0", func(conn net.Conn) { _ = server.ServeConn(conn) })
	address := "127.0.0.1:" + serve(t, "127.0.0.1:0", sayAddress)
	for login, want := range map[string]string{"me:p%40ss": "127.0.0.1", "me:wrong": "authentication failed"} {
		if got := heard(connect(t, behind("socks5://"+login+"@"+proxy, "")).Dial(t.Context(), "r", address)); !strings.HasSuffix(got, want) {
			t.Errorf("%s: %s", login, got)
		}
	}
}

func TestMistakesInTheJumpbox(t *testing.T) {
	signer, file := newKey(t)
	key, good := string(ssh.MarshalAuthorizedKey(signer.PublicKey())), "ssh+socks5://127.0.0.1?private-key="+url.QueryEscape(file)
	for _, c := range []struct{ jumpbox, hostKey, want string }{
		{"127.0.0.1:22", "", "jumpbox must be a URL"},
		{"http://me:hunter2@127.0.0.1", "", "jumpbox must be a URL"},
		{"ssh+socks5://127.0.0.1", "", "jumpbox must end with"},
		{good + "&host-key=x", "", "jumpbox must end with"},
		{"ssh+socks5://me:hunter2@127.0.0.1", "", "jumpbox has a password"},
		{good + "hunter2", "", "no such file"},
		{"ssh+socks5://127.0.0.1?private-key=jumpbox_test.go", "", "not a PEM private key"},
		{"socks5://127.0.0.1?private-key=x", "", "jumpbox has a query"},
		{"socks5://127.0.0.1", key, "jumpbox_host_key is only"},
		{"", key, "jumpbox_host_key is only"},
		{good, "# nothing", "jumpbox_host_key must be"},
		{good, key + "ssh-rsa AAAA", "jumpbox_host_key must be"},
		{good, "@revoked " + key, "jumpbox_host_key must be"},
	} {
		_, err := director.New(behind(c.jumpbox, c.hostKey))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", c.jumpbox, err, c.want)
		}
	}
}
