package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/storage"
	"github.com/lastgood/lastgood/internal/termtext"
)

// Mode is what an operator has told every instance to do with a method.
type Mode string

// The modes.
const (
	// ModeAuto leaves the method to its breaker.
	ModeAuto Mode = "auto"
	// ModeForced always asks the backend and saves, but never serves or trips.
	ModeForced Mode = "forced"
	// ModeReversed reads the store first, and asks the backend only on a miss.
	ModeReversed Mode = "reversed"
	// ModeOpen never asks the backend.
	ModeOpen Mode = "open"
	// ModeOff passes calls straight through, with no timeout and nothing saved or
	// served. What the backend calls gone is still deleted.
	ModeOff Mode = "off"
)

const maxModeDuration = 30 * 24 * time.Hour

func (m *core) mode(now storage.Time) Mode { return cmp.Or(Mode(m.table.Mode(now)), ModeAuto) }

// apply returns the state that a breaker in state acts as, under the mode.
func (m Mode) apply(state breaker.State) breaker.State {
	switch m {
	case ModeForced, ModeOff:
		return breaker.Forced
	case ModeReversed:
		return breaker.Reversed
	case ModeOpen:
		return breaker.Open
	default:
		return state
	}
}

// SetMode puts a method in a mode for d, at most 30 days, on every instance
// that shares the store. It applies here at once, and elsewhere within
// [Options.PollInterval]. The method need not be one of this cache's. ModeAuto
// ends a mode early, and ignores d.
func (c *Cache) SetMode(ctx context.Context, method string, mode Mode, d time.Duration) error {
	var p problems
	switch mode {
	case ModeAuto:
		d = maxModeDuration // long enough to outlast the mode that it ends
	case ModeForced, ModeReversed, ModeOpen, ModeOff:
		p.refuse(d < time.Second || d > maxModeDuration,
			"the duration is %v; give between a second and 30 days, so that a forgotten mode ends", d)
	default:
		p.refuse(true, "%q is not a mode; give auto, forced, reversed, open or off", mode)
	}
	if len(p) > 0 {
		return failed("set mode", p[0])
	}
	now := c.storage.Now()
	return failed("set mode", c.publish(ctx, method, storage.Directive{Mode: string(mode), Since: now, Until: now.Add(d)}))
}

// Purge withdraws the answers that a method's backend gave between since and
// until, both included. No tier of any instance serves them again; the timing is
// as for [Cache.SetMode]. It cannot be undone, so until must not be in the future.
func (c *Cache) Purge(ctx context.Context, method string, since, until time.Time) error {
	switch {
	case until.Before(since):
		return failed("purge", fmt.Errorf("since (%v) is after until (%v)", since, until))
	case time.Until(until) > time.Minute:
		return failed("purge",
			fmt.Errorf("until (%v) is in the future; while the backend is still bad, set the mode to off", until))
	}
	purge := storage.Directive{Since: storage.TimeOf(since), Until: storage.TimeOf(until)}
	return failed("purge", c.publish(ctx, method, purge))
}

// publish gives a directive to each table of a method.
func (c *Cache) publish(ctx context.Context, method string, d storage.Directive) error {
	if slices.ContainsFunc(c.cores(), func(m *core) bool { return m.name == method }) {
		if err := c.storage.AwaitMigrations(ctx); err != nil {
			return err
		}
	}
	known, err := c.storage.Registrations(ctx)
	if err != nil {
		return err
	}
	for _, m := range c.cores() {
		known = append(known, storage.Registration{Method: m.name, Table: m.options.Table})
	}
	// During a deploy that changes its table, or after a rollback, a method has two.
	names, tables := map[string]bool{}, map[string]bool{}
	for _, r := range known {
		names[termtext.Inert(r.Method)] = true
		if r.Method == method {
			tables[r.Table] = true
		}
	}
	if len(tables) == 0 {
		list := strings.Join(slices.Sorted(maps.Keys(names)), ", ")
		return fmt.Errorf("there is no method %q; the store has: %s", method, cmp.Or(list, "none"))
	}
	for d.Table = range tables {
		if err := c.storage.Publish(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// registrations returns the latest registration of each method, by name.
func (c *Cache) registrations(ctx context.Context) ([]storage.Registration, error) {
	known, err := c.storage.Registrations(ctx)
	slices.SortFunc(known, func(a, b storage.Registration) int {
		return cmp.Or(strings.Compare(a.Method, b.Method), cmp.Compare(b.Time, a.Time))
	})
	return slices.CompactFunc(known, func(a, b storage.Registration) bool { return a.Method == b.Method }), err
}

// EraseUser removes a user's answers from every PerUser table in the store,
// also those of methods that this program does not have. It beats every write
// whose call began before it, on any instance, and returns once the deletes are
// in the store. It fails if a table was written with a secret that is not in
// [Options]; whatever the error, erase again once its cause is gone.
func (c *Cache) EraseUser(ctx context.Context, user string) error {
	if user == "" {
		return failed("erase", errors.New("the user is empty; give the id that the PerUser func returns"))
	}
	return failed("erase", c.storage.EraseUser(ctx, user))
}

// MethodStatus is what the store knows of a method.
type MethodStatus struct {
	Name, Table string
	PerUser     bool
	Retention   time.Duration
	Mode        Mode
	ModeUntil   time.Time // zero for ModeAuto
	Purges      []Period

	// Instances is how many reported their Readiness in the last five minutes.
	// Their shares and ages are averaged by their traffic.
	Instances int
	Readiness Readiness
}

// Period is a span of time with both ends included.
type Period struct{ Since, Until time.Time }

// Status returns every method that any instance has in the store, by name.
func (c *Cache) Status(ctx context.Context) ([]MethodStatus, error) {
	known, err := c.registrations(ctx)
	if err != nil {
		return nil, failed("status", err)
	}
	directives, err := c.storage.Directives(ctx)
	if err != nil {
		return nil, failed("status", err)
	}
	all := make([]MethodStatus, len(known))
	for i, r := range known {
		s := MethodStatus{Name: r.Method, Table: r.Table, PerUser: r.PerUser, Retention: r.Retention, Mode: ModeAuto}
		for _, d := range directives {
			if d.Table != r.Table {
				continue
			}
			if d.Mode == "" {
				s.Purges = append(s.Purges, Period{d.Since.Std(), d.Until.Std()})
			} else if Mode(d.Mode) != ModeAuto && d.Until > c.storage.Now() {
				s.Mode, s.ModeUntil = Mode(d.Mode), d.Until.Std()
			}
		}
		fleet, instances, err := c.storage.FleetReadiness(ctx, r.Table)
		if err != nil {
			return nil, failed("status", err)
		}
		s.Instances, s.Readiness = instances, Readiness(fleet)
		all[i] = s
	}
	return all, nil
}
