package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/manifests"
)

// This file has what TestDirector deploys: a release whose jobs start no process and
// fail on request, and a manifest for it.

//go:embed testdata/director
var directorFiles embed.FS

func directorFile(name string) string {
	data, err := directorFiles.ReadFile("testdata/director/" + name)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// tarball gives the same bytes for the same files.
func tarball(files map[string]string) string {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		// Nothing here can fail: it all goes to memory.
		_ = archive.WriteHeader(&tar.Header{Name: "./" + name, Mode: 0o644, Size: int64(len(files[name])), ModTime: time.Unix(1e9, 0)})
		_, _ = archive.Write([]byte(files[name]))
	}
	_, _ = archive.Close(), zipped.Close()
	return out.String()
}

func checksum(data string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(data))) }

// releaseTarball builds a release, each of whose jobs differs from version to version.
func releaseTarball(name, version string) string {
	files := map[string]string{}
	// add returns the part's entry in release.MF.
	add := func(kind, part string, content map[string]string) string {
		packed := tarball(content)
		files[kind+"/"+part+".tgz"] = packed
		fingerprint := sha256.Sum256([]byte(name + version + packed))
		return fmt.Sprintf("- {name: %s, version: '%x', fingerprint: '%[2]x', sha1: '%s', dependencies: []}\n", part, fingerprint, checksum(packed))
	}
	job := func(job, spec string, templates map[string]string) string {
		content := map[string]string{"job.MF": "name: " + job + "\n" + spec, "monit": ""}
		for template, text := range templates {
			content["templates/"+template] = text + "# version " + version + "\n"
		}
		return add("jobs", job, content)
	}
	hook := directorFile("release/hook.erb")
	jobs := job("node", directorFile("release/node.yml"), map[string]string{"pre-start.erb": hook, "post-start.erb": hook, "post-deploy.erb": hook}) +
		job("unbuildable", "templates: {}\npackages: [unbuildable]\n", nil) + job("extra", "templates: {}\n", nil)
	for _, errand := range []string{"smoke", "archive", "lone"} {
		jobs += job(errand, directorFile("release/errand.yml"), map[string]string{"errand.erb": directorFile("release/errand.erb")})
	}
	packages := add("packages", "unbuildable", map[string]string{"packaging": "exit 1\n"})
	files["release.MF"] = fmt.Sprintf("name: %s\nversion: %q\ncommit_hash: '0000000'\nuncommitted_changes: false\njobs:\n%spackages:\n%s", name, version, jobs, packages)
	return tarball(files)
}

// servedVersions are the release's versions that only an upload by URL brings to the director.
var servedVersions = []string{"3.0", "4.0"}

// serveRelease offers those versions over HTTP, if the director can reach this machine.
func (s *suite) serveRelease(t *testing.T) {
	if s.listen == "" {
		return
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		t.Fatalf("EPOQ_TEST_LISTEN: %v", err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	if listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		t.Fatal("EPOQ_TEST_LISTEN must name the address at which the director reaches this machine")
	}
	routes := http.NewServeMux()
	for _, version := range servedVersions {
		routes.HandleFunc("GET /"+version, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, releaseTarball(s.prefix, version)) })
	}
	go func() { _ = http.Serve(listener, routes) }() // until the listener closes
	s.downloads = "http://" + listener.Addr().String()
}

func (s *suite) tarballs() map[string]simulator.Tarball {
	tarballs := map[string]simulator.Tarball{}
	for _, version := range servedVersions {
		tarballs[s.downloads+"/"+version] = simulator.Tarball{Release: simulator.Release{Name: s.prefix, Version: version}, Checksum: checksum(releaseTarball(s.prefix, version))}
	}
	return tarballs
}

// served returns the URL and the checksum of one of servedVersions.
func (c *trial) served(version string) (url, sum string) {
	if c.downloads == "" {
		c.t.Skip("the director would download from this machine: set EPOQ_TEST_LISTEN to an address of it that the director can reach")
	}
	return c.downloads + "/" + version, checksum(releaseTarball(c.prefix, version))
}

// parameters are a tenant's JSON.
type parameters = map[string]any

// withDefaults returns every parameter of the manifest.
func (c *trial) withDefaults(changed parameters) parameters {
	all := parameters{
		"os": c.os, "network": c.network, "vmType": c.vmType, "release": "1.0", "nodes": 1, "job": "node",
		"fail": "nothing", "sleep": 0, "smokeExit": 0, "archiveExit": 0, "flood": 0, "value": "none",
	}
	maps.Copy(all, changed)
	return all
}

func (c *trial) encode(value any) string {
	data, err := json.Marshal(value)
	c.must(err)
	return string(data)
}

// file returns one of testdata/director, made to fit the director.
func (c *trial) file(name string) string {
	zones := "" // a director refuses "azs: null"
	if c.zone != "" {
		zones = "azs: " + c.encode([]string{c.zone})
	}
	properties := parameters{}
	for key, value := range c.withDefaults(nil) {
		properties[key] = parameters{"default": value}
	}
	schema := parameters{"parameters": parameters{"$schema": "http://json-schema.org/draft-04/schema#", "properties": properties}}
	schemas := c.encode(parameters{"service_instance": parameters{"create": schema, "update": schema}})
	return strings.NewReplacer("RELEASE", c.prefix, "azs: ZONES", zones, "STEMCELL_NAME", c.encode(c.stemcell.Name), "ALIAS", c.name, "SCHEMAS", schemas).Replace(directorFile(name))
}

// manifest renders the case's deployment, with the ops file of a plan unless that is "".
func (c *trial) manifest(plan string, changed parameters) []byte {
	if plan == "" {
		return c.render("[]", changed)
	}
	return c.render(c.file(plan+".yml"), changed)
}

// reshaped renders the case's deployment with other keys in its instance group. A nil removes its key.
func (c *trial) reshaped(keys parameters) []byte {
	ops := []parameters{}
	for key, value := range keys {
		op := parameters{"type": "replace", "path": "/instance_groups/0/" + key + "?", "value": value}
		if value == nil {
			op = parameters{"type": "remove", "path": op["path"]}
		}
		ops = append(ops, op)
	}
	return c.render(c.encode(ops), nil)
}

func (c *trial) render(ops string, changed parameters) []byte {
	manifest, err := manifests.Files{
		"manifest.yml":       []byte(c.file("manifest.yml")),
		"plan-operators.yml": []byte(ops),
		"a-vars.yml":         []byte(c.encode(parameters{"deployment_name": c.deployment, "parameters": c.withDefaults(changed)})),
	}.Render("manifest.yml")
	c.must(err)
	return manifest
}
