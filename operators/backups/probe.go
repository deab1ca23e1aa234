package backups

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

// Check proves that the store lets an object be written, read, listed and deleted.
func (c *Catalog) Check(ctx context.Context) error {
	name := rand.Text()
	folder := probeFolder + name + "/"
	probe := object{key: folder + "probe.age"}
	if err := c.putText(ctx, probe.key, []byte(name)); err != nil {
		return fmt.Errorf("writing a probe: %w", err)
	}
	readErr := c.readProbe(ctx, folder, probe.key, name)
	removeErr := c.store.remove(ctx, probe)
	if removeErr != nil {
		removeErr = fmt.Errorf("deleting a probe: %w", removeErr)
	}
	return cmp.Or(readErr, removeErr)
}

func (c *Catalog) readProbe(ctx context.Context, folder, key, want string) error {
	text, err := c.getText(ctx, key)
	if err != nil {
		return fmt.Errorf("reading a probe: %w", err)
	}
	if string(text) != want {
		return errors.New("reading a probe: the backup store returned another object")
	}
	objects, err := c.everythingIn(ctx, folder)
	if err != nil {
		return fmt.Errorf("listing a probe: %w", err)
	}
	if len(objects) != 1 {
		return errors.New("listing a probe: the backup store does not list what was just written")
	}
	return nil
}
