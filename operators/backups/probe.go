package backups

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"
)

// Check proves that the store lets an object be written, read, listed and deleted.
func (c *Catalog) Check(ctx context.Context) error {
	_, err := c.Now(ctx)
	return err
}

// Now returns the store's own time, to the second: the time that it gives to a probe.
// A local directory has this machine's clock.
func (c *Catalog) Now(ctx context.Context) (time.Time, error) {
	name := rand.Text()
	folder := probeFolder + name + "/"
	probe := object{key: folder + "probe.age"}
	if err := c.putText(ctx, probe.key, []byte(name)); err != nil {
		return time.Time{}, fmt.Errorf("writing a probe: %w", err)
	}
	written, readErr := c.readProbe(ctx, folder, probe.key, name)
	removeErr := c.store.remove(ctx, probe)
	if removeErr != nil {
		removeErr = fmt.Errorf("deleting a probe: %w", removeErr)
	}
	return written, cmp.Or(readErr, removeErr)
}

func (c *Catalog) readProbe(ctx context.Context, folder, key, want string) (time.Time, error) {
	text, err := c.getText(ctx, key)
	if err != nil {
		return time.Time{}, fmt.Errorf("reading a probe: %w", err)
	}
	if string(text) != want {
		return time.Time{}, errors.New("reading a probe: the backup store returned another object")
	}
	objects, err := c.everythingIn(ctx, folder)
	if err != nil {
		return time.Time{}, fmt.Errorf("listing a probe: %w", err)
	}
	if len(objects) != 1 {
		return time.Time{}, errors.New("listing a probe: the backup store does not list what was just written")
	}
	return objects[0].modified, nil
}
