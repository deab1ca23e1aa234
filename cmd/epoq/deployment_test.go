package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
)

func TestTLS(t *testing.T) {
	in := newInstallation(t)
	tlsServer := httptest.NewTLSServer(nil) // only for its certificate, which is valid for 127.0.0.1
	defer tlsServer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(tlsServer.TLS.Certificates[0].PrivateKey)
	in.must(err)
	in.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsServer.Certificate().Raw})))
	in.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	in.edit("epoq.yml", "auth:", "tls: {cert: cert.pem, key: cert.pem}\nauth:")
	in.contains(in.epoq(1, "serve"), "tls: cert and key must be")
	in.edit("epoq.yml", "key: cert.pem", "key: key.pem")
	broker := in.serve()
	broker.send(http.StatusBadRequest, http.MethodGet, "/healthz", "")
	address := strings.TrimPrefix(broker.url, "http://")
	response, err := tlsServer.Client().Get("https://" + address + "/healthz")
	in.must(err)
	in.must(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("/healthz answered %s", response.Status)
	}
	old := tlsServer.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if conn, err := tls.Dial("tcp", address, old); err == nil {
		t.Errorf("TLS 1.1 is accepted (%v)", conn.Close())
	}
}

func TestTheDeploymentExampleLoadsWithTheManifestsEnvironment(t *testing.T) {
	manifest, err := os.ReadFile("../../docs/examples/deploy/manifest.yml")
	if err != nil {
		t.Fatal(err)
	}
	for _, variable := range regexp.MustCompile(`(\w+): \(\(`).FindAllStringSubmatch(string(manifest), -1) {
		t.Setenv(variable[1], "-----BEGIN "+variable[1])
	}
	t.Setenv("PORT", "8081")
	c, err := config.Load("../../docs/examples/deploy/epoq.yml")
	if err != nil || c.Listen != ":8081" || c.CheckAuth() != nil {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	in := newDirectory(t)
	var visit func(command *cobra.Command)
	visit = func(command *cobra.Command) {
		if command.Example == "" {
			t.Errorf("%s has no example", command.CommandPath())
		}
		lines, err := commandLines(command.Example)
		in.must(err)
		for _, words := range lines {
			if word := misspelt(command.Root(), words); word != "" {
				t.Errorf("an example of %s has %s, which does not exist", command.CommandPath(), word)
			}
		}
		for _, sub := range command.Commands() {
			visit(sub)
		}
	}
	visit((&cli{}).rootCommand())
	in.contains(in.epoq(0, "--help"), "Examples:", "Look at the fleet:\n  doctor ")
	in.contains(in.epoq(0, "__complete", "rollout", ""), "start\t")
	in.contains(in.epoq(0, "completion", "bash"), "complete -o default")
}
