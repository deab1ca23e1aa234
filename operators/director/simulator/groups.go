package simulator

import "slices"

// maxInstances bounds the memory that one instance group can take.
const maxInstances = 1000

// A group is an instance group, read once its variables are resolved.
type group struct {
	name         string
	instances    int
	errand       bool
	zones        []string
	disks        []diskSpec
	migratedFrom []migration
}

type migration struct{ group, zone string }

// group returns the zero group for a name that the plan lacks.
func (p plan) group(name string) group {
	if at := slices.IndexFunc(p.groups, func(g group) bool { return g.name == name }); at >= 0 {
		return p.groups[at]
	}
	return group{}
}

func (d worker) readGroups(manifest object, cloud cloudConfig) ([]group, error) {
	var groups []group
	for _, in := range items(manifest, "instance_groups") {
		g := group{name: text(in, "name"), errand: text(in, "lifecycle") == "errand"}
		count, err := wholeNumber(in, "instances", 1) // a real director requires it
		if err != nil {
			return nil, err
		}
		g.instances = min(count, maxInstances)
		if g.zones, err = readZones(in); err != nil {
			return nil, err
		}
		if g.disks, err = d.readDisks(in, cloud); err != nil {
			return nil, err
		}
		if g.migratedFrom, err = readMigrations(in, g.zones); err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	return groups, nil
}

func readMigrations(in object, zones []string) (migrations []migration, _ error) {
	for _, item := range items(in, "migrated_from") {
		from := migration{text(item, "name"), text(item, "az")}
		if from.zone != "" && !slices.Contains(zones, from.zone) {
			return nil, fail(codeInvalidMigration, "Az '%s' is not in the list of availability zones of instance group '%s'.", from.zone, text(in, "name"))
		}
		migrations = append(migrations, from)
	}
	return migrations, nil
}

func readZones(in object) ([]string, error) {
	value, given := in["azs"]
	if !given {
		return nil, nil
	}
	list, isList := value.([]any)
	if !isList {
		return nil, wrongType(in, "azs", "Array")
	}
	if len(list) == 0 {
		return nil, fail(codeMissingZones, "Instance group '%s' has empty availability zones", text(in, "name"))
	}
	var zones []string
	for _, item := range list {
		zone, isText := item.(string)
		if !isText {
			return nil, fail(codeInvalidZone, "Instance group '%s' has invalid availability zone '%v', string expected", text(in, "name"), item)
		}
		zones = union(zones, zone)
	}
	return zones, nil
}

func (d worker) readDisks(in object, cloud cloudConfig) ([]diskSpec, error) {
	var keys []string
	for _, key := range []string{"persistent_disk", "persistent_disk_type", "persistent_disks", "persistent_disk_pool"} {
		if _, given := in[key]; given {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	if len(keys) > 1 {
		return nil, fail(codeInvalidDisk, "Instance group '%s' specifies more than one of the keys %v. Choose one.", text(in, "name"), keys)
	}
	switch keys[0] {
	case "persistent_disk":
		return readSizedDisk(in)
	case "persistent_disk_type":
		t, err := d.readDiskType(in, keys[0], cloud)
		return []diskSpec{{diskType: t}}, err
	case "persistent_disks":
		return d.readNamedDisks(in, cloud)
	}
	return nil, fail(retiredSections["disk_pools"], "`persistent_disk_pool` is not supported as an `instance_groups` key.")
}

func readSizedDisk(in object) ([]diskSpec, error) {
	sizeMB, err := wholeNumber(in, "persistent_disk", 0)
	if err != nil || sizeMB == 0 {
		return nil, err
	}
	if sizeMB < 0 {
		return nil, fail(codeInvalidDisk, "Instance group '%s' references an invalid persistent disk size '%d'", text(in, "name"), sizeMB)
	}
	return []diskSpec{{diskType: diskType{SizeMB: sizeMB}}}, nil
}

func (d worker) readNamedDisks(in object, cloud cloudConfig) ([]diskSpec, error) {
	if _, isList := in["persistent_disks"].([]any); !isList {
		return nil, wrongType(in, "persistent_disks", "Array")
	}
	var disks []diskSpec
	for _, named := range items(in, "persistent_disks") {
		name := text(named, "name")
		if name == "" || slices.ContainsFunc(disks, func(other diskSpec) bool { return other.name == name }) {
			return nil, fail(codeInvalidDisk, "Instance group '%s' needs a name of its own for each of its persistent_disks", text(in, "name"))
		}
		t, err := d.readDiskType(named, "type", cloud)
		if err != nil {
			return nil, err
		}
		disks = append(disks, diskSpec{name, t})
	}
	return disks, nil
}

func (d worker) readDiskType(in object, key string, cloud cloudConfig) (diskType, error) {
	if err := required(in, key); err != nil {
		return diskType{}, err
	}
	name := text(in, key)
	if _, known := cloud.diskTypes[name]; !known && len(d.options.DiskTypes) > 0 {
		return diskType{}, fail(codeUnknownDiskType, "'%s' references an unknown disk type '%s'", text(in, "name"), name)
	}
	return cloud.diskType(name), nil
}
