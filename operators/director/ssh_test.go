package director_test

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// deployDB deploys "d" with one instance, whose group has some more keys.
func deployDB(t *testing.T, sim *simulator.Director, c *director.Client, keys string) director.Instance {
	t.Helper()
	id := ok(c.Deploy(t.Context(), "", []byte("name: d\ninstance_groups: [{name: db, "+keys+"}]")))
	eventually(t, "the deploy is done", func() bool { return sim.Tasks()[id-1].State == "done" })
	return ok(c.Instances(t.Context(), "d"))[0]
}

func TestSSHGoesThroughTheJumpboxUntilTheUserIsRemoved(t *testing.T) {
	sim, _ := start(t, simulator.Options{Scopes: []string{"bosh.teams.a.admin"}})
	j, options := startJumpbox(t), optionsFor(sim)
	options.Jumpbox, options.JumpboxHostKey = j.url, j.hostKey
	c := connect(t, options)
	db := deployDB(t, sim, c, "")
	user := ok(c.AddSSHUser(t.Context(), "d", db, "bosh_a"))
	ok(c.AddSSHUser(t.Context(), "d", db, "bosh_ab"))
	var output strings.Builder
	must(t, user.Run(t.Context(), director.Script{Text: "echo /var/vcap", Output: &output}))
	if _, ports := j.seen(); len(ports) != 2 || output.String() != ok(sim.MachineDir("d", "db", 0))+"\n" {
		t.Errorf("the jumpbox forwarded to %v, and the script printed %q", ports, output.String())
	}

	must(t, c.RemoveSSHUser(t.Context(), "d", db, "bosh_a"))
	if users := sim.SSHUsers("d"); len(users) != 1 || users[0] != "db/0 bosh_ab" {
		t.Errorf("the users are %v", users)
	}
	if err := user.Run(t.Context(), director.Script{Text: "true"}); !errors.Is(err, director.ErrSSHLogin) {
		t.Errorf("a removed user got %v", err)
	}
}

func TestSSHIsRefusedWithoutTheScopeOrAPlainName(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	db := deployDB(t, sim, c, "")
	for _, name := range []string{"", "vcap", "bosh_.*"} {
		if _, refused := errors.AsType[*director.RefusedError](c.RemoveSSHUser(t.Context(), "d", db, name)); !refused {
			t.Errorf("the name %q is not refused", name)
		}
	}
	sim.SetScopes("bosh.read")
	_, err := c.AddSSHUser(t.Context(), "d", db, "bosh_a")
	if _, lacks := errors.AsType[*director.ScopeError](err); !lacks {
		t.Errorf("a reader got %v", err)
	}
}

// OpenSSH sends the exit code as soon as the command ends, while output may still be on its way.
func TestACutAfterTheExitCodeIsNoSuccess(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	user := ok(c.AddSSHUser(t.Context(), "d", deployDB(t, sim, c, ""), "bosh_a"))
	host, _ := newKey(t)
	port := serve(t, "127.0.0.1:0", func(conn net.Conn) {
		server := &sshserver.Server{HostSigners: []sshserver.Signer{host}, ChannelHandlers: sshserver.DefaultChannelHandlers}
		server.Handler = func(s sshserver.Session) {
			_, _ = io.Copy(io.Discard, s)
			_, _ = s.SendRequest("exit-status", false, make([]byte, 4))
			_, _ = io.WriteString(s, "half")
			_ = conn.Close()
		}
		server.HandleConn(conn)
	})
	user.MoveTo("127.0.0.1:"+port, ssh.FixedHostKey(host.PublicKey()))
	if err := user.Run(t.Context(), director.Script{Text: "dump", Output: io.Discard}); !errors.Is(err, director.ErrCut) {
		t.Errorf("got %v", err)
	}
}

func TestAScriptsInputHasTheSizeThatWasGiven(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	user := ok(c.AddSSHUser(t.Context(), "d", deployDB(t, sim, c, ""), "bosh_a"))
	for input, fits := range map[string]bool{"ab": false, "abc": true, "abcd": false} {
		err := user.Run(t.Context(), director.Script{Text: "cat", Input: strings.NewReader(input), InputSize: 3})
		if (err == nil) != fits {
			t.Errorf("%q: got %v", input, err)
		}
	}
}

func TestASimulatedMachinesStoreFollowsItsDisk(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	db := deployDB(t, sim, c, "persistent_disk: 1024")
	ok(c.AddSSHUser(t.Context(), "d", db, "bosh_a"))
	dir := ok(sim.MachineDir("d", "db", 0))
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	must(t, os.WriteFile(filepath.Join(dir, "store/a"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "data/a"), nil, 0o600))

	id := ok(c.Recreate(t.Context(), "", []byte("name: d\ninstance_groups: [{name: db, persistent_disk: 2048}]")))
	eventually(t, "the VM is recreated", func() bool { return sim.Tasks()[id-1].State == "done" })
	if !has("store/a") || has("data/a") || len(sim.SSHUsers("d")) > 0 {
		t.Error("a new VM with a copied disk does not have the store alone")
	}
	if deployDB(t, sim, c, "persistent_disks: [{name: a, type: small}]"); has("store/a") {
		t.Error("a replaced disk has the data")
	}
	id = ok(c.Delete(t.Context(), "", "d"))
	eventually(t, "the deployment is deleted", func() bool { return sim.Tasks()[id-1].State == "done" })
	if has(".") {
		t.Error("a deleted machine has its directory")
	}
	if sim.Close(); !errors.Is(os.Remove(filepath.Dir(dir)), os.ErrNotExist) {
		t.Error("a closed simulator has its directory")
	}
}
