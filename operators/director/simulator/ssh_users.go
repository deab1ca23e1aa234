package simulator

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// SSHUsers returns the users on a deployment's machines, each as "group/index user", sorted.
func (d *Director) SSHUsers(deployment string) (users []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.updateMachines()
	for _, m := range d.machines.used {
		if m.dep.name != deployment {
			continue
		}
		for user := range m.users {
			users = append(users, fmt.Sprintf("%s/%d %s", m.group, m.index, user))
		}
	}
	slices.Sort(users)
	return users
}

type sshRequest struct {
	Command string
	Target  struct {
		Job string
		IDs []string
	}
	Params struct {
		User      string
		PublicKey string `json:"public_key"`
		UserRegex string `json:"user_regex"`
	}
}

func (d directorAPI) postSSH(w http.ResponseWriter, r *http.Request, dep *deployment) error {
	var req sshRequest
	if err := decode(r, &req); err != nil {
		return err
	}
	t := &task{Task: Task{Deployment: dep.name}, description: "ssh: " + req.Command, teams: dep.teams}
	answers, err := d.askAgents(dep, req)
	if err == nil {
		t.results, err = json.Marshal(answers)
	}
	d.doneAtOnce(w, t)
	if err != nil {
		t.State, t.summary = "error", shorten(err.Error())
	}
	return nil
}

// askAgents stops at the first that fails, as the director does.
func (d *Director) askAgents(dep *deployment, req sshRequest) (answers []object, _ error) {
	for _, i := range dep.instances {
		if !req.reaches(i) {
			continue
		}
		answer := object{"command": req.Command, "status": "success", "job": i.group, "id": i.id, "index": i.index}
		var err error
		switch m := d.machineOf(dep, i); req.Command {
		case "setup":
			answer["ip"], answer["host_public_key"], err = d.addUser(m, req.Params.User, req.Params.PublicKey)
		case "cleanup":
			err = d.removeUsers(m, req.Params.UserRegex)
		default:
			err = fail(codeRPCRemoteException, "Unknown command for SSH method")
		}
		if err != nil {
			return nil, err
		}
		answers = append(answers, answer)
	}
	if len(answers) == 0 {
		return nil, fail(codeGeneric, "No instance with a VM in deployment '%s' matched the filter", dep.name)
	}
	return answers, nil
}

func (req sshRequest) reaches(i *instance) bool {
	if i.vmCID() == "" {
		return false
	}
	if req.Target.Job != "" && req.Target.Job != i.group {
		return false
	}
	ids := req.Target.IDs
	return len(ids) == 0 || slices.Contains(ids, i.id) || slices.Contains(ids, fmt.Sprint(i.index))
}

func (d *Director) addUser(m *machine, user, publicKey string) (address, hostKey string, _ error) {
	f := d.matchFault(SSHSetup, m.dep.name, m.subject())
	if f.Reason != "" {
		return "", "", fail(codeRPCRemoteException, "%s", f.Reason)
	}
	if m.users[user] != nil {
		return "", "", fail(codeRPCRemoteException, "Creating user: useradd: user '%s' already exists", user)
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(publicKey))
	if err != nil {
		return "", "", err
	}
	if address, err = d.openSSH(m); err != nil {
		return "", "", err
	}
	m.users = with(m.users, user, key)
	if f.NoHostKey {
		return address, "", nil
	}
	return address, string(ssh.MarshalAuthorizedKey(d.machines.hostKey.PublicKey())), nil
}

// removeUsers leaves their connections and commands alone.
func (d *Director) removeUsers(m *machine, pattern string) error {
	if f := d.matchFault(SSHCleanup, m.dep.name, m.subject()); f.Reason != "" {
		return fail(codeRPCRemoteException, "%s", f.Reason)
	}
	matching, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	maps.DeleteFunc(m.users, func(user string, _ ssh.PublicKey) bool {
		return strings.HasPrefix(user, "bosh_") && matching.MatchString(user)
	})
	if len(m.users) == 0 {
		m.dropUsers()
	}
	return nil
}

// subject is what a fault's Match is compared with.
func (m *machine) subject() string { return fmt.Sprintf("%s/%d", m.group, m.index) }
