package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// The steps in this file show that a disk which has grown stays so.

const (
	grownDisk  = `{"diskMb":102400}`
	shrunkDisk = `{"diskMb":20480}`
)

func (t clusterStory) growDisk(ctx context.Context) error {
	t.heading("cf update-service db -c '%s', and a post-deploy script fails", grownDisk)
	defer t.director.Inject(simulator.Fault{At: simulator.PostDeploy, Times: 1, Reason: "1 of 3 post-deploy scripts failed. Failed Jobs: server."})()
	last, err := t.operate(ctx, http.MethodPatch, t.cluster, t.cluster.updateBody(clusterPlan, grownDisk, ""), "failed")
	if err != nil {
		return err
	}
	if !strings.Contains(last.Description, "applied") {
		return errors.New("the failure does not say that the change is applied")
	}
	return t.checkDisk(oldStemcell)
}

func (t clusterStory) rollOut(ctx context.Context) error {
	t.heading("The operator commits stemcell %s for mysql-cluster", newStemcell)
	if err := t.release(ctx, mysql, oldStemcell, newStemcell, "1.0.0", "1.1.0"); err != nil {
		return err
	}
	if _, err := t.operatorRuns(ctx, 0, "rollout start --service mysql-cluster --wait"); err != nil {
		return err
	}
	return t.checkDisk(newStemcell)
}

func (t clusterStory) refuseShrink(ctx context.Context) error {
	t.heading("cf update-service db -c '%s'", shrunkDisk)
	return t.refused(ctx, t.cluster, t.cluster.updateBody(clusterPlan, shrunkDisk, ""), http.StatusBadRequest)
}

func (t clusterStory) checkDisk(stemcell string) error {
	manifest := t.director.Manifest("m_" + t.cluster.id)
	if !strings.Contains(manifest, "persistent_disk: 102400\n") || !strings.Contains(manifest, `version: "`+stemcell+`"`) {
		return fmt.Errorf("db should have disks of 102400 MB on stemcell %s, but its manifest is:\n%s", stemcell, manifest)
	}
	t.say("director: db has disks of 102400 MB, on stemcell %s", stemcell)
	return nil
}
