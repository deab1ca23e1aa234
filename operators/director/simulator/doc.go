// Package simulator is a simulated BOSH director for the demo and for tests, with the UAA,
// CredHub and nested service brokers that surround a real one. It serves their HTTP APIs over
// TLS on loopback, under a CA of its own. All state is in memory, but for the machines' files.
//
//	sim, err := simulator.Start(simulator.Options{UAA: true})
//	...
//	t.Cleanup(sim.Close)
//	client, err := director.New(director.Options{
//		URL: sim.URL(), CACert: sim.CACert(), Client: sim.Client(), ClientSecret: sim.ClientSecret(),
//	})
//
// Methods such as [Director.Tasks], [Director.Manifest] and [Director.Disks] show what happened.
// Others, such as [Director.Ignore] and [Director.SetManifest], are an operator's changes by hand.
// [Director.Inject] adds a [Fault], which makes a task, a request or SSH fail, hang or go down at
// a [Point], until the function that it returns is called.
//
// The director follows cloudfoundry/bosh at 96f9135, and reads YAML as Psych 4.0.3 does. TestDirector
// in cmd/epoq runs on it and on a real one, and this package's tests drive it with bosh-cli's own client.
// UAA and CredHub follow what their clients send and expect, and are unverified against the real ones.
//
// # What it simulates
//
//   - Logins, each route's scopes, tasks with their queue, events and cancelling, and locks.
//   - Deploys, dry runs, deletes, errands, uploads and configs. A missing stemcell, release or variable fails the task.
//   - Instances by zone, also ignored and stopped ones, and whether a change keeps, copies or empties a [Disk].
//   - Variables with their versions, update modes and update strategies. They outlive their deployment.
//   - An OSB broker in each deployment: see [Director.BrokerURL].
//   - SSH, which is no sandbox: commands run in bash as whoever started the simulator, and sudo changes
//     nothing. A temporary directory takes the place of /var/vcap in their text. See also [Director.AnswerScripts].
//
// # What it does not
//
// A manifest that deploys here can fail on a real director. The simulator does not:
//
//   - make VMs or networks, download anything, or run a job or an errand;
//   - check a manifest's zones, links or jobs, or check it against a runtime config;
//   - place instances by static_ips, where a real director replaces one whose zone has none left for it;
//   - compare manifests in a diff, or know force on a delete, or deploy options that Epoq has no use for;
//   - record events, time out a running task, attach an orphaned disk, or word every error as the director does;
//   - enforce CredHub's scopes and permissions, or generate real rsa and ssh keys.
//
// # Where a real director differs
//
//   - It takes 5 to 22 s to cancel a running task, and waits 10 s for a lock: see [Options].
//   - Listing instances in full, and SSH, need a free worker and ask every agent. Here those tasks are
//     done at once, and no list has them.
//   - It updates instances in turn, so a failure can leave some changed. Here the disks of all change, or of none.
//   - An instance that is stopped with --hard gets its new disk at "bosh start", and here in the deploy.
//   - It keeps a named disk whose new type has the same size and cloud properties. Here each type has its own.
//   - A new value of a variable in a disk type empties a named disk, and no diff shows it. Here configs have no variables.
//   - A deploy that changes nothing never updates an instance or runs a post-deploy script. Here it does if a fault waits there.
//   - An unknown VM type or network, a "latest" with no match, or a missing variable outside properties
//     fails before the first stage, and here in "Preparing deployment".
//   - A failed post-deploy script has the code 450001. Here every injected failure has 100.
//   - It requires a group's instances. Here the default is 1, and the most 1,000.
//   - A change of scopes applies only to new tokens.
package simulator
