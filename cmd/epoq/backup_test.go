package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/operators/backups"
)

// withBackupStore configures a directory as the store, with its key in a file as Windows saves it.
func (in *installation) withBackupStore() *backups.Catalog {
	key, err := age.GenerateHybridIdentity()
	in.must(err)
	store := filepath.Join(in.dir, "backups")
	in.must(os.Mkdir(store, 0o700))
	in.write("backup-key.txt", "# public key: "+key.Recipient().String()+"\r\n"+key.String()+"\r\n")
	in.write("epoq.yml", in.read("epoq.yml")+"backups:\n  store: {url: 'file://"+store+"'}\n  keys: [backup-key.txt]\n")
	catalog, err := backups.Open(backups.Options{Store: backups.StoreOptions{URL: "file://" + store}, Keys: []string{key.String()}})
	in.must(err)
	return catalog
}

func (in *installation) storeBackup(catalog *backups.Catalog, id string, day int, data string) backups.Backup {
	started := time.Date(2026, 12, day, 3, 0, 0, 0, time.UTC)
	upload := catalog.Begin(backups.Backup{
		ID: backups.NewID(started, id), Owner: backups.Owner{InstanceID: id, Service: "redis"},
		Reason: backups.Scheduled, Method: backups.Commands, Started: started,
	})
	in.must(upload.Put(in.t.Context(), backups.Part{Name: "dump"}, func(w io.Writer) error {
		_, err := io.WriteString(w, data)
		return err
	}))
	b, err := upload.Commit(in.t.Context(), started.Add(time.Minute))
	in.must(err)
	return b
}

func TestBackupsOpenWithAndWithoutGit(t *testing.T) {
	in := newLocalInstallation(t)
	in.contains(in.epoq(1, "backup", "list"), "backups: is required")
	catalog := in.withBackupStore()
	in.serve().create("orders")
	in.contains(in.epoq(0, "backup", "list", "orders"), "There are no backups.")
	older, newer := in.storeBackup(catalog, "orders", 1, "old"), in.storeBackup(catalog, "orders", 2, "new")
	in.storeBackup(catalog, "deleted", 1, "gone")
	in.contains(in.epoq(0, "backup", "verify", "ord"), "Verified backup "+newer.ID+" of orders")

	in.edit("epoq.yml", "url: templates.git", "url: missing.git")
	in.contains(in.epoq(1, "backup", "verify", "ord"), "missing.git", "`epoq backup list` shows the ids")
	in.contains(in.epoq(0, "backup", "list"), "deleted  redis", "2026-12-02 03:00 UTC")
	in.epoq(0, "backup", "download", "deleted", "--out", "final")
	in.epoq(0, "backup", "download", "orders", "--backup", older.ID, "--out", "older")
	mustEqual(t, "the downloads", "gone old", in.read("final/dump")+" "+in.read("older/dump"))
	in.contains(in.epoq(2, "backup", "verify", "orders", "--backup", ""), "must be latest, or an id")

	var listed []listedBackup
	in.must(json.Unmarshal([]byte(in.epoq(0, "backup", "list", "orders", "--json")), &listed))
	mustEqual(t, "the list", []listedBackup{{newer, 3, newer.StoredSize()}, {older, 3, older.StoredSize()}}, listed)

	in.write("backups/orders/"+newer.ID+"/"+newer.Parts[0].Object, "rot")
	in.contains(in.epoq(1, "backup", "verify", "orders"), newer.ID, "damaged")
	in.write("backups/orders/"+newer.ID+"/description.json.age", "rot")
	in.contains(in.epoq(1, "backup", "list", "orders"), older.ID+"  2026-12-01", "not complete", newer.ID)
}

func TestAWrongStoreOrKeyNamesItsLineAndShowsNoKey(t *testing.T) {
	in := newDirectory(t)
	const git, key = "git: {templates: {url: t.git}, secrets: {url: s.git}}\n", "AGE-SECRET-KEY-1HUNTER2"
	for section, says := range map[string]string{
		"store: {url: 'file:///b'}":                          "backups.keys: must list a key, as nothing is stored unencrypted: make one with age-keygen",
		"keys: [" + key + "]":                                "backups.store.url: is required",
		"store: {url: 'file:///b'}, keys: [" + key + "]":     "backups.keys[0]: is cut short",
		"store: {url: 'file:///b'}, keys: [1HUNTER2]":        "backups.keys[0]: must be the secret key that age-keygen makes",
		"store: {url: 'file:///b'}, keys: " + key:            "backups.keys: ",
		"store: {url: 'file:///b'}, keys: [{" + key + ": }]": "backups.keys[0]: ",
	} {
		in.write("epoq.yml", git+"backups: {"+section+"}\n")
		said := in.epoq(1, "backup", "list")
		in.contains(said, "epoq.yml:2: "+says)
		if strings.Contains(said, "HUNTER") || strings.Contains(said, "AGE-SEC") {
			t.Errorf("shows the key: %s", said)
		}
	}
}
