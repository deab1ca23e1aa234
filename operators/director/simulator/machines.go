package simulator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	sshd "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
)

const vcap = "/var/vcap"

// machines is the state behind SSH. Its zero value holds no key, port or directory.
type machines struct {
	used     map[*instance]*machine
	root     string // the parent of their directories
	hostKey  ssh.Signer
	answer   func(Script) int
	env      func(deployment string) []string
	scripts  map[string]map[string]string // by job and name
	packages map[string]string
}

// A machine is an instance that SSH or a test has touched.
type machine struct {
	*instance
	dep *deployment
	// vm and contents are the VM and the disks' data that dir was last brought in line with.
	vm       string
	contents []string
	dir      string // empty until it is needed
	users    map[string]ssh.PublicKey
	listener net.Listener // only while there are users
	// scripts end the commands that a function is answering.
	scripts map[sshd.Session]context.CancelFunc
}

// MachineDir returns the directory that stands for a machine's /var/vcap. Its store lasts
// as long as the disks' data, and the rest as long as the VM.
func (d *Director) MachineDir(deployment, group string, index int) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dep, err := d.findDeployment(deployment)
	if err != nil {
		return "", err
	}
	found := dep.matching(fmt.Sprintf("%s/%d", group, index))
	if len(found) == 0 {
		return "", fmt.Errorf("%s has no instance %s/%d", deployment, group, index)
	}
	m := d.machineOf(dep, found[0])
	err = d.furnish(m)
	return m.dir, err
}

// SetMachineEnv adds variables, each NAME=value, to the environment of a deployment's commands.
// A PATH among them goes before the usual one. of must not call the simulator.
func (d *Director) SetMachineEnv(of func(deployment string) []string) {
	d.locked(func() { d.machines.env = of })
}

// InstallBBRScripts gives a job its scripts, by name, on every machine whose manifest has that job.
// Each is a text for bash with errexit.
func (d *Director) InstallBBRScripts(job string, scripts map[string]string) {
	d.locked(func() { d.machines.scripts = with(d.machines.scripts, job, maps.Clone(scripts)) })
}

// InstallPackage makes /var/vcap/packages/NAME a link to a directory, on every machine.
func (d *Director) InstallPackage(name, dir string) {
	d.locked(func() { d.machines.packages = with(d.machines.packages, name, dir) })
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

func (d *Director) machineOf(dep *deployment, i *instance) *machine {
	d.updateMachines()
	if d.machines.used[i] == nil {
		d.machines.used = with(d.machines.used, i, &machine{instance: i, dep: dep, vm: i.vmCID(), contents: i.diskContents()})
	}
	return d.machines.used[i]
}

func (i *instance) diskContents() (contents []string) {
	for _, held := range i.disks {
		contents = append(contents, held.content)
	}
	return contents
}

// updateMachines takes away what has gone with an instance, a VM or a disk.
func (d *Director) updateMachines() {
	for i, m := range d.machines.used {
		if d.deployments[m.dep.name] != m.dep || !slices.Contains(m.dep.instances, i) {
			m.dropUsers()
			m.erase(".")
			delete(d.machines.used, i)
			continue
		}
		if m.lostStore() {
			m.erase("store")
		}
		if m.vm != i.vmCID() {
			m.dropUsers()
			m.erase("data", "sys", "jobs", "packages", "home")
		}
		m.vm, m.contents = i.vmCID(), i.diskContents()
	}
}

func (m *machine) lostStore() bool {
	if len(m.contents) == 0 {
		return m.vm != m.vmCID()
	}
	now := m.diskContents()
	return slices.ContainsFunc(m.contents, func(content string) bool { return !slices.Contains(now, content) })
}

func (m *machine) erase(names ...string) {
	if m.dir == "" {
		return
	}
	for _, name := range names {
		_ = os.RemoveAll(filepath.Join(m.dir, name)) // the task that caused this has no way to fail for it
	}
}

func (m *machine) dropUsers() {
	m.users = nil
	if m.listener != nil {
		_ = m.listener.Close()
		m.listener = nil
	}
}

// closeMachines is for [Director.Close], once no command runs.
func (d *Director) closeMachines() {
	if d.machines.root != "" {
		_ = os.RemoveAll(d.machines.root)
	}
}

// plainPath matches what can stand for /var/vcap in a script, inside quotes or outside.
var plainPath = regexp.MustCompile(`^/[\w./+-]+$`)

// furnish makes what a machine's directory lacks.
func (d *Director) furnish(m *machine) (err error) {
	if d.ctx.Err() != nil {
		return errors.New("the simulator is closed")
	}
	if d.machines.root == "" {
		if d.machines.root, err = os.MkdirTemp("", "epoq-machines-"); err != nil {
			return err
		}
	}
	if !plainPath.MatchString(d.machines.root) {
		return fmt.Errorf("a shell would misread the machines' directory %q: set TMPDIR to a plainer path", d.machines.root)
	}
	m.dir = filepath.Join(d.machines.root, m.id)
	for _, name := range []string{"store", "data/tmp", "sys/log", "jobs", "packages", "home"} {
		if err := os.MkdirAll(filepath.Join(m.dir, name), 0o755); err != nil {
			return err
		}
	}
	for name, target := range d.machines.packages {
		if err := os.Symlink(target, filepath.Join(m.dir, "packages", name)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	for _, job := range m.jobs() {
		for name, script := range d.machines.scripts[job] {
			if err := m.install(filepath.Join("jobs", job, "bin/bbr", name), "#!/usr/bin/env bash\nset -e\n"+script+"\n"); err != nil {
				return err
			}
		}
	}
	return m.install("bosh/bin/sudo", "#!/bin/sh\nif [ \"$1\" = -n ]; then shift; fi\nexec env \"$@\"\n")
}

func (m *machine) jobs() (names []string) {
	for _, group := range items(m.dep.saved.manifest, "instance_groups") {
		if text(group, "name") != m.group {
			continue
		}
		for _, job := range items(group, "jobs") {
			names = append(names, text(job, "name"))
		}
	}
	return names
}

// install writes a program, unless it is there already and so may be running.
func (m *machine) install(name, program string) error {
	path, program := filepath.Join(m.dir, name), m.localize(program)
	if old, err := os.ReadFile(path); err == nil && string(old) == program {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A process forked meanwhile would hold the file open for writing, and running it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(program), 0o755)
}

func (m *machine) localize(script string) string { return strings.ReplaceAll(script, vcap, m.dir) }

// environment has nothing of this process's but the PATH.
func (d *Director) environment(m *machine) []string {
	env := []string{"HOME=" + filepath.Join(m.dir, "home"), "TMPDIR=" + filepath.Join(m.dir, "data/tmp")}
	path := []string{filepath.Join(m.dir, "bosh/bin")}
	var added []string
	if d.machines.env != nil {
		added = d.machines.env(m.dep.name)
	}
	for _, variable := range added {
		if more, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			path = append(path, more)
		} else {
			env = append(env, variable)
		}
	}
	return append(env, "PATH="+strings.Join(append(path, os.Getenv("PATH")), ":"))
}
