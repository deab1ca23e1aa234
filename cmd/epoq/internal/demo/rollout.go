package demo

import "context"

func (t story) rollout(context.Context) error { return nil }
