package gitstore

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// hostKeys is what a known_hosts text says about one host. The knownhosts
// package reads only files, and a container may have nowhere to write one.
type hostKeys struct {
	keys, authorities, revoked []ssh.PublicKey
}

func parseKnownHosts(text, host string, port int) (*hostKeys, error) {
	name := strings.ToLower(host)
	if port != 22 {
		name = fmt.Sprintf("[%s]:%d", name, port)
	}
	h := &hostKeys{}
	for rest := []byte(text); ; {
		marker, patterns, key, _, next, err := ssh.ParseKnownHosts(rest)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("the known hosts for git are not lines as ssh-keyscan prints them: %s", err.Error())
		}
		rest = next
		switch {
		case marker == "revoked":
			h.revoked = append(h.revoked, key)
		case marker == "cert-authority" && matchHost(patterns, name):
			h.authorities = append(h.authorities, key)
		case marker == "" && matchHost(patterns, name):
			h.keys = append(h.keys, key)
		}
	}
	if len(h.keys)+len(h.authorities) == 0 {
		return nil, fmt.Errorf("the known hosts for git have no key for %s; ssh-keyscan -p %d %s prints its keys", name, port, host)
	}
	return h, nil
}

// literal escapes what is special to path.Match but not to ssh.
var literal = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `]`, `\]`)

func matchHost(patterns []string, name string) bool {
	found := false
	for _, pattern := range patterns {
		if hashed, ok := strings.CutPrefix(pattern, "|1|"); ok {
			salt, sum, _ := strings.Cut(hashed, "|")
			key, err := base64.StdEncoding.DecodeString(salt)
			mac := hmac.New(sha1.New, key)
			mac.Write([]byte(name))
			found = found || err == nil && base64.StdEncoding.EncodeToString(mac.Sum(nil)) == sum
			continue
		}
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(literal.Replace(strings.ToLower(pattern)), name); ok && negated {
			return false
		} else if ok {
			found = true
		}
	}
	return found
}

// algorithms lists the kinds of key that can be verified. Without it, a server
// with several keys may present one that is not on the list.
func (h *hostKeys) algorithms() []string {
	var names []string
	if len(h.authorities) > 0 {
		names = []string{
			ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01,
			ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
		}
	}
	for _, key := range h.keys {
		if key.Type() == ssh.KeyAlgoRSA {
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			names = append(names, key.Type())
		}
	}
	return names
}

func (h *hostKeys) verify(address string, remote net.Addr, key ssh.PublicKey) error {
	checker := ssh.CertChecker{
		IsHostAuthority: func(authority ssh.PublicKey, _ string) bool { return h.trusts(h.authorities, authority) },
		IsRevoked:       func(cert *ssh.Certificate) bool { return containsKey(h.revoked, cert.Key) },
		HostKeyFallback: func(string, net.Addr, ssh.PublicKey) error {
			if !h.trusts(h.keys, key) {
				return fmt.Errorf("the server's host key %s is not among the known hosts, or is revoked", ssh.FingerprintSHA256(key))
			}
			return nil
		},
	}
	return checker.CheckHostKey(address, remote, key)
}

func (h *hostKeys) trusts(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return containsKey(keys, key) && !containsKey(h.revoked, key)
}

func containsKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) })
}
