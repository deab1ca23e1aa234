package disks

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// groupDisks are a group's persistent disks: the usual one, by size or by type, or named ones.
type groupDisks struct {
	Size  int64       `yaml:"persistent_disk"`
	Type  string      `yaml:"persistent_disk_type"`
	Pool  string      `yaml:"persistent_disk_pool"`
	Named []namedDisk `yaml:"persistent_disks"`
}

type namedDisk struct{ Name, Type string }

func (d groupDisks) diskType() string { return cmp.Or(d.Type, d.Pool) }

// usual spells the usual disk's type or size. It is empty if there is none.
func (d groupDisks) usual() string {
	if d.diskType() == "" && d.Size > 0 {
		return strconv.FormatInt(d.Size, 10)
	}
	return d.diskType()
}

// disks follows the director, which copies the usual disk to a new one and never a named one.
func (c change) disks(before, after groupDisks) (lost Losses) {
	for _, old := range before.Named {
		n := slices.IndexFunc(after.Named, func(d namedDisk) bool { return d.Name == old.Name })
		if n < 0 {
			lost = append(lost, c.loss(Emptied, "loses its persistent disk "+old.Name, "", "")...)
		} else if after.Named[n].Type != old.Type {
			lost = append(lost, c.loss(Emptied, "gets an empty disk in place of its persistent disk "+old.Name+", since the director does not copy a named disk to another type", old.Type, after.Named[n].Type)...)
		}
	}
	return append(lost, c.usualDisk(before, after)...)
}

func (c change) usualDisk(before, after groupDisks) Losses {
	from, to := before.usual(), after.usual()
	if from == "" {
		return nil
	}
	if to == "" {
		return c.loss(Emptied, "loses its persistent disk", "", "")
	}
	was, is := c.megabytes(before), c.megabytes(after)
	if was == 0 || is == 0 {
		return c.loss(UnknownSize, "changes its persistent disk to one that may be smaller", from, to)
	}
	if is < was {
		return c.loss(Smaller, "shrinks its persistent disk", from, to)
	}
	return nil
}

var spelledSize = regexp.MustCompile(`(?i)^(\d{1,9})(?:[ _-]?([mgt])i?b?)?$`)

// megabytes returns the size of the usual disk, or 0 if it is not known. Without
// the cloud config, that of a type is known only if it is named for it, as "10GB" is.
func (c change) megabytes(d groupDisks) int64 {
	if d.diskType() == "" {
		return d.Size
	}
	if size, known := c.facts.Sizes[d.diskType()]; known {
		return size
	}
	match := spelledSize.FindStringSubmatch(d.diskType())
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseInt(match[1], 10, 64) // it matched nine digits at most
	return n << (10 * strings.Index("mgt", strings.ToLower(match[2])))
}
