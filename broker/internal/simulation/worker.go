package simulation

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/operators/director"
)

// A worker is a deployer that is not Epoq's. Like Concourse, it has one job at a time on each deployment.
// Its jobs run outside of the world's lock.
type worker struct {
	*process
	w    *world
	busy map[string]bool // by deployment
}

// look is how often a worker reads git.
const look = 6 * time.Second

func (w *world) newWorker(machine string) worker {
	return worker{w.newProcess(machine, &clock{}, true), w, map[string]bool{}}
}

// start starts a job, unless the deployment has one.
func (k worker) start(deployment string, job func()) (started bool) {
	if k.busy[deployment] {
		return false
	}
	k.busy[deployment] = true
	k.w.spawn(&k.w.others, func() {
		k.w.outside(job)
		delete(k.busy, deployment)
	})
	return true
}

// task is a bosh command: it submits a task, and reports whether that has passed.
func (k worker) task(submit func(contextID string) (int, error)) (id int, passed bool) {
	id, err := submit(rand.Text())
	return id, err == nil && k.await(id)
}

func (k worker) await(id int) (passed bool) {
	for wait(k.alive, taskDuration) {
		if task, err := k.director.Task(k.alive, id); err == nil && task.State.Finished() {
			return task.State == director.Done
		}
	}
	return false
}

func (k worker) deleteDeployment(name string) bool {
	_, passed := k.task(func(contextID string) (int, error) { return k.director.Delete(k.alive, contextID, name) })
	if passed {
		return true
	}
	has, err := k.director.Has(k.alive, name)
	return err == nil && !has
}

// held returns the director's manifest, which is empty if there is none.
func (k worker) held(deployment string) ([]byte, error) {
	manifest, err := k.director.Manifest(k.alive, deployment)
	if errors.Is(err, director.ErrNotFound) {
		return nil, nil
	}
	return manifest, err
}

// note lets a job change the world.
func (k worker) note(change func()) {
	k.w.mu.Lock()
	defer k.w.mu.Unlock()
	change()
}
