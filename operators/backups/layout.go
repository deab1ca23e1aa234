package backups

import (
	"fmt"
	"net/url"
	"strings"
)

// A backup is the folder INSTANCE/BACKUP/, which holds its parts and its description.
const (
	descriptionName = "description.json.age"
	partSuffix      = ".zst.age"
	probeFolder     = ".probes/"
)

// escape makes one segment of a key out of any text but the empty one. It never starts with a dot.
func escape(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	var segment strings.Builder
	for i, char := range []byte(text) {
		leadingDot := i == 0 && char == '.'
		if leadingDot || strings.IndexByte(plain, char) < 0 {
			fmt.Fprintf(&segment, "%%%02X", char)
		} else {
			segment.WriteByte(char)
		}
	}
	return segment.String()
}

// unescape is the reverse of escape. It is false for a name that escape does not make, such as lost+found.
func unescape(segment string) (string, bool) {
	text, err := url.PathUnescape(segment)
	if err != nil || text == "" {
		return "", false
	}
	return text, escape(text) == segment
}

func instanceFolder(instanceID string) (string, error) {
	if instanceID == "" {
		return "", fmt.Errorf("%w: the instance's id is empty", ErrNotFound)
	}
	return escape(instanceID) + "/", nil
}

func backupFolder(instanceID, backupID string) (string, error) {
	folder, err := instanceFolder(instanceID)
	if err != nil {
		return "", err
	}
	if !IsID(backupID) {
		return "", fmt.Errorf("%w: %q is not a backup's id, which looks like 20270101T030000Z-ab12", ErrNotFound, backupID)
	}
	return folder + backupID + "/", nil
}

// locate splits the key of an object under an instance's folder. It is false for an object that is no backup's.
func locate(key string) (backupID, name string, ok bool) {
	segments := strings.Split(key, "/")
	if len(segments) != 3 {
		return "", "", false
	}
	return segments[1], segments[2], IsID(segments[1])
}

// isFileName reports whether name names a file in a directory, and nothing outside it.
func isFileName(name string) bool {
	if name == "" || name == "." || name == ".." {
		return false
	}
	return !strings.ContainsAny(name, "/\x00")
}
