package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
	"github.com/cloudfoundry/bosh-utils/httpclient"
	boshlog "github.com/cloudfoundry/bosh-utils/logger"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// An operator does by hand what TestDirector needs, and clears up after it. It is the
// bosh CLI's client, so it shares no code with the one under test. An interrupt does not stop it.
type operator struct {
	boshdirector.Client
	url  string
	http *http.Client // for what that client does not export
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newOperator(o director.Options) (operator, error) {
	config, err := boshdirector.NewConfigFromURL(o.URL)
	if err != nil {
		return operator{}, err
	}
	endpoint := url.URL{Scheme: "https", Host: net.JoinHostPort(config.Host, strconv.Itoa(config.Port))}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(o.CACert)) // director.New has checked it
	plain := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}
	over := func(transport http.RoundTripper) operator {
		log := boshlog.NewWriterLogger(boshlog.LevelNone, io.Discard)
		client := &http.Client{Transport: transport, Timeout: time.Minute, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
			r.URL.Scheme, r.URL.Host = endpoint.Scheme, endpoint.Host // the login goes nowhere else
			r.Header.Del("Content-Type")
			return nil
		}}
		cli := boshdirector.NewClient(endpoint.String(), httpclient.NewHTTPClient(client, log), boshdirector.NewNoopTaskReporter(), boshdirector.NewNoopFileReporter(), log)
		return operator{Client: cli, url: endpoint.String(), http: client}
	}
	info, err := over(plain).Info()
	if err != nil {
		return operator{}, err
	}
	if uaa, ok := info.Auth.Options["url"].(string); ok {
		grant := clientcredentials.Config{ClientID: o.Client, ClientSecret: o.ClientSecret, TokenURL: strings.TrimRight(uaa, "/") + "/oauth/token"}
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Transport: plain, Timeout: time.Minute})
		return over(&oauth2.Transport{Source: grant.TokenSource(ctx), Base: plain}), nil
	}
	return over(roundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.SetBasicAuth(o.Client, o.ClientSecret)
		return plain.RoundTrip(r)
	})), nil
}

// call sends JSON, or nothing, and returns the body of a success.
func (o operator) call(method, address, body string) (string, error) {
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := o.http.Do(request)
	if err != nil {
		return "", err
	}
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, address, response.Status, answer)
	}
	return string(answer), errors.Join(err, response.Body.Close())
}

func (o operator) uploadRelease(dir, tarball string) error {
	path := filepath.Join(dir, "release.tgz")
	if err := os.WriteFile(path, []byte(tarball), 0o600); err != nil {
		return err
	}
	file, err := os.Open(path) // the request closes it
	if err != nil {
		return err
	}
	return o.UploadReleaseFile(file, false, false)
}

func (o operator) removeRelease(name string) error {
	releases, err := o.ReleaseSeries()
	if !slices.ContainsFunc(releases, func(r boshdirector.ReleaseSeriesResp) bool { return r.Name == name }) {
		return err
	}
	return o.DeleteReleaseOrSeries(name, "", false)
}

// removeDeployments deletes the deployments whose names have a prefix, whatever
// they are doing, and then their disks.
func (o operator) removeDeployments(prefix string, patience time.Duration) error {
	deployments, err := o.Deployments()
	errs := []error{err}
	for _, d := range deployments {
		if strings.HasPrefix(d.Name, prefix) {
			errs = append(errs, o.removeDeployment(d.Name, patience))
		}
	}
	disks, err := o.OrphanDisks()
	for _, disk := range disks {
		if strings.HasPrefix(disk.DeploymentName, prefix) {
			errs = append(errs, o.DeleteOrphanDisk(disk.CID))
		}
	}
	return errors.Join(append(errs, err)...)
}

func (o operator) removeDeployment(name string, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		tasks, err := o.CurrentTasks(boshdirector.TasksFilter{Deployment: name})
		if err != nil {
			return err
		}
		if len(tasks) == 0 {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("task %d of %s does not end", tasks[0].ID, name)
		}
		for _, task := range tasks {
			if task.Deployment == name && task.State != "cancelling" {
				_ = o.CancelTask(task.ID) // it may just have ended
			}
		}
	}
	instances, _ := o.DeploymentInstanceInfos(name) // a task may have deleted it; if not, the delete fails
	for _, i := range instances {
		if i.Ignore {
			if err := o.Ignore(name, i.JobName, i.ID, false); err != nil {
				return err
			}
		}
	}
	// It is not forced, which would forget a machine that the infrastructure still has.
	if err := o.DeleteDeployment(name, false); err != nil && !strings.Contains(err.Error(), `"code":70000`) {
		return err
	}
	return nil
}

// set is bosh start, stop, stop --hard, restart or recreate, for the states started,
// stopped, detached, restart and recreate. instance is "group/index", or "" for all.
func (c *trial) set(instance, state string) {
	c.t.Helper()
	group, index, _ := strings.Cut(instance, "/")
	c.must(c.operator.ChangeJobState(state, c.deployment, group, index, false, false, false, false, "", ""))
}

func (c *trial) ignore(index string, ignored bool) {
	c.t.Helper()
	c.must(c.operator.Ignore(c.deployment, "node", index, ignored))
}

// addDiskTypes gives the cloud config the case's two disk types, of 1 and 2 GB, in a named config of its own.
func (c *trial) addDiskTypes() (small, large string) {
	c.t.Helper()
	c.requires(c.mayAddConfigs, "disk types in a cloud config of its own: set EPOQ_TEST_ADD_CONFIGS to yes")
	c.resizeSmallType(1024)
	if c.sim == nil {
		c.t.Cleanup(func() {
			if _, err := c.operator.call(http.MethodDelete, c.operator.url+"/configs?type=cloud&name="+c.name, ""); err != nil {
				c.t.Errorf("the director may still have the cloud config %s: %v", c.name, err)
			}
		})
	}
	return c.name + "-small", c.name + "-large"
}

// resizeSmallType writes the config of addDiskTypes.
func (c *trial) resizeSmallType(megabytes int) {
	c.t.Helper()
	var types []parameters
	for name, size := range map[string]int{c.name + "-small": megabytes, c.name + "-large": 2048} {
		types = append(types, parameters{"name": name, "disk_size": size})
		if c.sim != nil {
			c.sim.SetDiskType(name, size)
		}
	}
	if c.sim == nil {
		config := parameters{"type": "cloud", "name": c.name, "content": c.encode(parameters{"disk_types": types})}
		c.must(errorOf(c.operator.call(http.MethodPost, c.operator.url+"/configs", c.encode(config))))
	}
}

// setZoneVariable is credhub set, for the ((zone)) of the case's deployment.
func (c *trial) setZoneVariable(value string) {
	c.t.Helper()
	c.requires(c.credHub != "", "to set a variable: set EPOQ_TEST_CREDHUB")
	credential := parameters{"name": c.pathOf("zone"), "type": "value", "value": value}
	c.must(errorOf(c.operator.call(http.MethodPut, c.credHub+"/api/v1/data", c.encode(credential))))
}

func (c *trial) dryRun(manifest []byte) {
	c.t.Helper()
	c.must(c.operator.UpdateDeployment(manifest, boshdirector.UpdateOpts{DryRun: true}))
}

// machines returns the infrastructure's ids of the machines and the disks of the group node.
func (c *trial) machines() (vms, disks []string) {
	c.t.Helper()
	instances, err := c.operator.DeploymentInstanceInfos(c.deployment)
	c.must(err)
	for _, i := range instances {
		if i.JobName == "node" {
			vms, disks = append(vms, i.VMID), append(disks, i.DiskIDs...)
		}
	}
	if len(vms) == 0 || slices.Contains(vms, "") || len(disks) != len(vms) {
		c.t.Fatalf("%s has the machines %q and the disks %q", c.deployment, vms, disks)
	}
	slices.Sort(disks)
	return vms, disks
}

// recreates checks that something replaces every machine, and no disk.
func (c *trial) recreates(act func()) {
	c.t.Helper()
	vmsBefore, disksBefore := c.machines()
	act()
	vms, disks := c.machines()
	mustEqual(c.t, "the disks", disksBefore, disks)
	if slices.ContainsFunc(vms, func(vm string) bool { return slices.Contains(vmsBefore, vm) }) {
		c.t.Fatalf("the machines were %q, and are %q", vmsBefore, vms)
	}
}

func TestTheDirectorSuiteRemovesItsOwnAndNoMore(t *testing.T) {
	if *realDirector {
		t.Skip("it is for the simulator")
	}
	t.Parallel()
	var s *suite
	t.Run("a run that leaves a mess", func(t *testing.T) {
		s = newSuite(t)
		c := &trial{suite: s, installation: &installation{t: t}}
		s.sim.AddRelease(simulator.Release{Name: "theirs", Version: "1.0"})
		for _, name := range []string{"theirs", "theirs-deleted", s.prefix + "-ignored", s.prefix + "-busy"} {
			c.deployment = name
			manifest := string(c.manifest("", nil))
			if !strings.HasPrefix(name, s.prefix) {
				manifest = strings.ReplaceAll(manifest, s.prefix, "theirs")
			}
			c.must(s.sim.SetManifest(name, manifest))
		}
		c.must(s.operator.DeleteDeployment("theirs-deleted", false))
		c.must(s.sim.Ignore(s.prefix+"-ignored", "node", true))
		s.sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
		c.submitted(s.client.Deploy(s.ctx, "", c.manifest("", nil)))
	})
	mustEqual(t, "the deployments", []string{"theirs"}, s.sim.Deployments())
	if disks := s.sim.OrphanedDisks(); len(disks) != 1 || disks[0].Deployment != "theirs-deleted" {
		t.Errorf("the orphaned disks are %v", disks)
	}
	var deleted []string
	for _, r := range s.sim.Requests(simulator.DirectorRequest) {
		if name, ok := strings.CutPrefix(r.Path, "/releases/"); ok && r.Method == http.MethodDelete {
			deleted = append(deleted, name)
		}
	}
	mustEqual(t, "the deleted releases", []string{s.prefix}, deleted)
}
