package broker

import "context"

// ExamineBindings reads from the director and CredHub the passwords that binds need,
// and returns the instances for which a bind would fail. Use the result in any case.
func (b *Broker) ExamineBindings(ctx context.Context) ([]Finding, error) {
	return b.doctor.ExamineBindings(ctx)
}
