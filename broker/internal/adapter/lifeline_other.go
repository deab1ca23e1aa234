//go:build !linux

package adapter

import "os"

// killOnClose does nothing: only Linux lets a pipe choose its signal.
func killOnClose(*os.File, int) error { return nil }
