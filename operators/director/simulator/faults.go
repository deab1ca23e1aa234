package simulator

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// Point is a place where a [Fault] can be injected.
type Point string

// Points in a task. All but Lock and Upload are passed with the deployment's lock held.
const (
	Lock       Point = "lock"        // the task finds its deployment locked; the fault needs no effect
	Render     Point = "render"      // while a deploy or a dry run renders templates, having read its variables
	Compile    Point = "compile"     // while a deploy compiles packages, before it changes any instance
	Deploy     Point = "deploy"      // while instances update, before their disks change and the manifest is saved
	StartJobs  Point = "start-jobs"  // like Deploy, but after the disks have changed
	PostDeploy Point = "post-deploy" // after the manifest is saved
	Delete     Point = "delete"      // before anything is removed
	Errand     Point = "errand"      // while the errand runs
	Upload     Point = "upload"      // while a stemcell or release downloads
)

// Points at which a server receives a request.
const (
	DirectorRequest Point = "director"
	UAARequest      Point = "uaa"
	CredHubRequest  Point = "credhub"
	BrokerRequest   Point = "broker"
)

// Points in SSH. Match is the start of a machine's "group/index", but at SSHCommand any part of the script.
const (
	SSHSetup   Point = "ssh-setup"   // the director adds a user: Reason or NoHostKey
	SSHCleanup Point = "ssh-cleanup" // the director removes one: Reason
	SSHLogin   Point = "ssh-login"   // a machine accepts a connection: Hold, Drop or WrongHostKey
	SSHCommand Point = "ssh-command" // a command runs: Drop with CutAfter, or Hold, which silences its connection for good
)

// Fault says where something goes wrong, and how.
//
//	Fault{At: Deploy, Deployment: "r_1", Times: 1, Reason: "no disk"}  // the next deploy fails
//	Fault{At: Deploy, Hold: true}                                      // deploys wait until it is lifted
//	Fault{At: Errand, Match: "smoke-tests", ExitCode: 1}
//	Fault{At: Lock, Deployment: "r_1"}                                 // someone else holds the lock
//	Fault{At: DirectorRequest, Drop: true}                             // the director is down
//	Fault{At: DirectorRequest, Match: "POST /deployments", Times: 1, After: true, Drop: true}
//	Fault{At: BrokerRequest, Match: "PUT", Status: 500, Reason: "full"}
type Fault struct {
	At Point
	// Deployment limits a fault in a task or a nested broker to one deployment.
	Deployment string
	// Match limits a fault to the errand of that name, to the upload of that URL,
	// or to requests whose "METHOD /path" starts with it. A nested broker's paths
	// start at /v2.
	Match string
	// Times is how often the fault applies; 0 means until it is lifted.
	Times int

	// Hold makes the task or request wait until the fault is lifted. The other
	// effects, if any, follow. A held task can be cancelled.
	Hold bool
	// Reason fails a task with that message. With ExitCode it is the errand's
	// stderr instead, and with Status the description in the answer.
	Reason string
	// ExitCode is the errand's. Its task still ends "done".
	ExitCode int
	// Stdout replaces what the errand prints. Over 1 MiB of output fails its task.
	Stdout string
	// Status answers a request with that status. The director answers in plain
	// text, like a proxy in front of it, and the others in their own JSON. A nested
	// broker's poll can be given 200, and then reports "failed".
	Status int
	// Drop closes the connection without an answer. Go's HTTP client repeats a
	// GET that is dropped on a reused connection, which uses up one of Times.
	Drop bool
	// After lets the server handle the request first, so that only the answer is
	// held, replaced or lost.
	After bool
	// CutAfter is how many bytes of a command's input and output pass before a Drop. With
	// fewer, the connection is cut in place of the exit code.
	CutAfter int64
	// NoHostKey leaves the host key out of the director's answer. WrongHostKey has the machine show another.
	NoHostKey, WrongHostKey bool
}

type fault struct {
	Fault
	hits   int
	lifted chan struct{}
}

// Inject adds a fault and returns the function that lifts it, which may be
// called more than once. Of several faults that match, the oldest applies.
func (d *Director) Inject(f Fault) (lift func()) {
	armed := &fault{Fault: f, lifted: make(chan struct{})}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = append(d.faults, armed)
	return sync.OnceFunc(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.faults = slices.DeleteFunc(d.faults, func(f *fault) bool { return f == armed })
		close(armed.lifted)
	})
}

// matchFault returns the fault that applies and counts it, or else a fault with no
// effect. subject is what Match is compared with. The caller holds d.mu.
func (d *Director) matchFault(at Point, deployment, subject string) *fault {
	f := d.findFault(at, deployment, subject)
	if f == nil {
		return &fault{}
	}
	f.hits++
	return f
}

// findFault returns the fault that would apply, or nil.
func (d *Director) findFault(at Point, deployment, subject string) *fault {
	for _, f := range d.faults {
		if f.At == at && !f.usedUp() && f.covers(deployment, subject) {
			return f
		}
	}
	return nil
}

func (f *fault) usedUp() bool { return f.Times != 0 && f.hits >= f.Times }

func (f *fault) covers(deployment, subject string) bool {
	if f.Deployment != "" && f.Deployment != deployment {
		return false
	}
	if f.At == Errand || f.At == Upload {
		return f.Match == "" || f.Match == subject
	}
	if f.At == SSHCommand {
		return strings.Contains(subject, f.Match)
	}
	return strings.HasPrefix(subject, f.Match)
}

// wait blocks until the fault is lifted or ctx ends, if the fault has Hold set.
func (f *fault) wait(ctx context.Context) {
	if f.Hold {
		select {
		case <-f.lifted:
		case <-ctx.Done():
		}
	}
}

// active reports whether this is an injected fault that has not been lifted.
func (f *fault) active() bool {
	select {
	case <-f.lifted:
		return false
	default:
		return f.lifted != nil
	}
}
