package middleware

import "context"

// ForgetUser deletes every answer that this method has for the user in ctx, on all
// instances, as after a write that may have changed any of them. It beats each call
// that began before it, and returns once the deletes are in the store. If that
// fails, the answers are still hidden in this process, and the deletes are retried.
// It is an error if the method is Shared or ctx has no user. For a [PerUserKey]
// method, name the user with [AsUser].
func (m *Method[K, V]) ForgetUser(ctx context.Context) error { return m.forgetUser(ctx) }

// ForgetUser deletes every item of the user in ctx, as [Method.ForgetUser] does.
func (b *Batch[ID, V]) ForgetUser(ctx context.Context) error { return b.forgetUser(ctx) }

// ForgetUser deletes the history of every key of the user in ctx, as [Method.ForgetUser] does.
func (m *Interval[K, T]) ForgetUser(ctx context.Context) error { return m.forgetUser(ctx) }

func (m *core) forgetUser(ctx context.Context) error {
	user, err := m.scope.who(ctx)
	if err == nil {
		err = m.table.DeleteUserDurably(ctx, user)
	}
	return failed("forget a user in "+m.name, err)
}
