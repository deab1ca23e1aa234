package osbapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// FuzzOperation judges the parser by a grammar. A poll must find the operation that it names, and no other.
func FuzzOperation(f *testing.F) {
	for _, seed := range []string{"update-3.1798190000", "delete-03.0", "create-0.1", "update-+3.1", "update-3.1.1", "a-b-1.1", "update-4611686018427387904.1", "update-1_0.1", ""} {
		f.Add(seed)
	}
	grammar := regexp.MustCompile(`^([^-]*)-0*([1-9][0-9]*)\.0*([0-9]+)$`)
	fits := func(digits string) bool {
		n, _ := new(big.Int).SetString(digits, 10)
		return n.BitLen() <= 62
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, parts := lifecycle.ParseToken(text), grammar.FindStringSubmatch(text)
		switch {
		case parts != nil && fits(parts[2]) && fits(parts[3]):
			if string(token.Kind) != parts[1] || token.Epoq.String() != parts[2]+"."+parts[3] {
				t.Errorf("it is read as %v", token)
			}
		case !token.Epoq.IsZero():
			t.Errorf("it is malformed, and names %v", token)
		case (token == lifecycle.Token{}) != (text == ""):
			t.Errorf("only no text at all means the latest operation, and this is read as %#v", token)
		}
	})
}

// FuzzCOABOperation writes an operation as COAB does, around a request that may hold any text.
func FuzzCOABOperation(f *testing.F) {
	f.Add(uint8(0), false, uint32(1798190000), uint16(7), "a")
	f.Add(uint8(2), true, uint32(0), uint16(0), "org.springframework.cloud.servicebroker.model.instance.CreateServiceInstanceRequest")
	f.Add(uint8(3), false, uint32(1), uint16(0), "startRequestDate")
	f.Fuzz(func(t *testing.T, choice uint8, older bool, seconds uint32, millis uint16, text string) {
		class := []string{"CreateServiceInstance", "UpdateServiceInstance", "DeleteServiceInstance", "CreateServiceInstanceBinding"}[choice%4]
		kind := []record.Kind{record.Create, record.Update, record.Delete, ""}[choice%4]
		if !older {
			class = "instance." + class
		}
		started := time.Unix(int64(seconds), int64(millis%1000)*1e6).UTC()
		quoted, _ := json.Marshal(text) // a string always encodes
		operation := fmt.Sprintf(`{"org.springframework.cloud.servicebroker.model.%sRequest":{%s:%[2]s},"startRequestDate":%q}`, class, quoted, started.Format("2006-01-02T15:04:05.000Z"))
		if token := lifecycle.ParseCOABToken(operation); token.Kind != kind || kind != "" && !token.Started.Equal(started) {
			t.Errorf("%s is read as %v", operation, token)
		}
		if token := lifecycle.ParseCOABToken(operation[:int(millis)%len(operation)]); token.Kind != "" {
			t.Errorf("a part of %s is read as %v", operation, token)
		}
	})
}

// FuzzOriginator writes the header as the OSB profiles of Cloud Foundry and Kubernetes do.
func FuzzOriginator(f *testing.F) {
	f.Add(false, true, "u1", "")
	f.Add(true, false, "", "duke")
	f.Add(true, true, "???>>>~~~", "é")
	f.Fuzz(func(t *testing.T, kubernetes, padded bool, id, name string) {
		if !utf8.ValidString(id) || !utf8.ValidString(name) {
			t.Skip("JSON cannot carry it")
		}
		platform, user, identity := "cloudfoundry", id, map[string]any{"user_id": id, "user_name": name}
		if kubernetes {
			platform, user = "kubernetes", cmp.Or(id, name)
			identity = map[string]any{"uid": id, "username": name, "groups": []string{name}, "extra": map[string][]string{"user_id": {name}}}
		}
		if len(user) > maxName {
			platform, user = "", ""
		}
		data, _ := json.Marshal(identity) // strings always encode
		encoded := base64.StdEncoding.EncodeToString(data)
		if !padded {
			encoded = strings.TrimRight(encoded, "=")
		}
		if gotPlatform, got := originator(platform + " " + encoded); gotPlatform != platform || got != user {
			t.Errorf("%s is read as %q on %q", data, got, gotPlatform)
		}
		if _, got := originator(platform + " " + encoded[:len(encoded)-4]); got != "" {
			t.Errorf("a part of %s is read as %q", data, got)
		}
	})
}
