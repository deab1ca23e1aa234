package demo

import "context"

func (t story) cluster(context.Context) error { return nil }
