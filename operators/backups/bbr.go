package backups

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"gopkg.in/yaml.v3"
)

const (
	bbrMetadataName = "metadata"
	bbrTimeLayout   = "2006/01/02 15:04:05 MST"
)

// bbrMetadata is the file by which `bbr restore` finds and checks the tars in a directory.
type bbrMetadata struct {
	Instances       []bbrInstance `yaml:"instances,omitempty"`
	CustomArtifacts []bbrArtifact `yaml:"custom_artifacts,omitempty"`
	Activity        struct {
		Started  string `yaml:"start_time"`
		Finished string `yaml:"finish_time"`
	} `yaml:"backup_activity"`
}

type bbrInstance struct {
	Group     string        `yaml:"name"`
	Index     string        `yaml:"index"`
	Artifacts []bbrArtifact `yaml:"artifacts"`
}

type bbrArtifact struct {
	Name      string            `yaml:"name"`
	Checksums map[string]string `yaml:"checksums"`
}

func newBBRMetadata(b Backup) *bbrMetadata {
	var m bbrMetadata
	m.Activity.Started, m.Activity.Finished = b.Started.UTC().Format(bbrTimeLayout), b.Finished.UTC().Format(bbrTimeLayout)
	return &m
}

// add reads a part to its end, which is after the end of the tar, and is where damage shows.
func (m *bbrMetadata) add(part Part, data io.Reader) error {
	stream := newTallyReader(data)
	checksums, tarErr := tarChecksums(stream)
	if stream.failure == nil {
		_, _ = io.Copy(io.Discard, stream)
	}
	if stream.failure != nil {
		return stream.failure
	}
	if tarErr != nil {
		return fmt.Errorf("%s is not a tar: %w", part.Name, tarErr)
	}
	if part.Artifact != "" {
		m.CustomArtifacts = append(m.CustomArtifacts, bbrArtifact{part.Artifact, checksums})
		return nil
	}
	machine := m.instance(part.Group, strconv.Itoa(part.Index))
	machine.Artifacts = append(machine.Artifacts, bbrArtifact{part.Job, checksums})
	return nil
}

func (m *bbrMetadata) instance(group, index string) *bbrInstance {
	i := slices.IndexFunc(m.Instances, func(known bbrInstance) bool { return known.Group == group && known.Index == index })
	if i < 0 {
		i = len(m.Instances)
		m.Instances = append(m.Instances, bbrInstance{Group: group, Index: index})
	}
	return &m.Instances[i]
}

func (m *bbrMetadata) write(to io.Writer) error {
	encoder := yaml.NewEncoder(to)
	return errors.Join(encoder.Encode(m), encoder.Close())
}

// tarChecksums returns the SHA-256 of every entry that is not a directory, by its name in the tar.
func tarChecksums(data io.Reader) (map[string]string, error) {
	checksums := map[string]string{}
	entries := tar.NewReader(data)
	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return checksums, nil
		}
		if err != nil {
			return nil, err
		}
		if entry.FileInfo().IsDir() {
			continue
		}
		sum := sha256.New()
		if _, err := io.Copy(sum, entries); err != nil {
			return nil, err
		}
		checksums[entry.Name] = hex.EncodeToString(sum.Sum(nil))
	}
}
