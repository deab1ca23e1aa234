package record

// A Database says how to reach the database of an instance, as its service file does.
// Each text may have ((variables)).
type Database struct {
	Driver string        `yaml:"driver" json:"driver"`
	Host   string        `yaml:"host" json:"host"`
	Port   string        `yaml:"port" json:"port,omitempty"`
	Name   string        `yaml:"name" json:"name"`
	Admin  DatabaseAdmin `yaml:"admin" json:"admin"`
	CACert string        `yaml:"ca_cert" json:"ca_cert,omitempty"`
	TLS    *bool         `yaml:"tls" json:"tls,omitempty"`
	// Owner is a role that already owns the data.
	Owner string `yaml:"owner" json:"owner,omitempty"`
}

// A DatabaseAdmin is a login that may make users and databases.
type DatabaseAdmin struct {
	Username string `yaml:"username" json:"username"`
	Password string `yaml:"password" json:"password"`
}

// UsesTLS reports whether connections are encrypted and verified, as they are by default.
func (d *Database) UsesTLS() bool { return d.TLS == nil || *d.TLS }
