package storage

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/storage/migrate"
)

const (
	// ordersLife is how stale the purges may be when a stored answer is read.
	ordersLife = 8 * time.Second
	// MaxRetention is the longest that any answer is kept.
	MaxRetention = 500 * 24 * time.Hour
)

// A Directive is what an operator told the fleet about one table: a mode until a
// time, or a purge of the answers from a period.
type Directive struct {
	Table string `json:"table"`
	Mode  string `json:"mode,omitempty"` // empty for a purge
	Since Time   `json:"since_us"`
	Until Time   `json:"until_us"`
}

// orders are the Directives of one table.
type orders struct {
	mode   Directive
	purges []Directive
}

func (o *orders) purged(first, last int64) bool {
	return slices.ContainsFunc(o.purges, func(p Directive) bool { return first <= int64(p.Until) && last >= int64(p.Since) })
}

// control keeps the orders up to date.
type control struct {
	turn    chan struct{} // held while loading, so that an older load never lands last
	checked bool          // the store's format; guarded by turn
	loaded  atomic.Int64
	byTable map[string]*orders // guarded by the vault's mutex
}

func (c *control) init() { c.turn = make(chan struct{}, 1) }

func (c *control) ordersFor(table string) *orders {
	if o := c.byTable[table]; o != nil {
		return o
	}
	return &orders{}
}

// Mode returns the mode that was ordered for the table, or "" if none is in force.
func (t *Table) Mode(now Time) string {
	if o := t.orders.Load(); now < o.mode.Until {
		return o.mode.Mode
	}
	return ""
}

// Directives returns every order in the store.
func (v *Storage) Directives(ctx context.Context) ([]Directive, error) {
	return records[Directive](ctx, v, partitionOrders, "")
}

// Publish stores o, and applies it here at once.
func (v *Storage) Publish(ctx context.Context, o Directive) error {
	row, ttl := o.Table+"/mode", micros(int64(o.Until)-v.now())+time.Hour
	if o.Mode == "" {
		row = fmt.Sprintf("%s/purge/%d/%d", o.Table, o.Since, int64(o.Until))
		ttl = max(ttl, time.Hour) + MaxRetention
	}
	if err := v.putRecord(ctx, partitionOrders, row, o, ttl); err != nil {
		return err
	}
	return v.loadOrders(ctx)
}

func (v *Storage) loadOrders(ctx context.Context) error { return v.ordersSince(ctx, v.now()+1) }

func (v *Storage) freshOrders(ctx context.Context) error {
	return v.ordersSince(ctx, v.now()-ordersLife.Microseconds())
}

// ordersSince loads the orders, unless a load began at since or later.
func (v *Storage) ordersSince(ctx context.Context, since int64) error {
	c := &v.control
	if c.loaded.Load() >= since {
		return nil
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.loaded.Load() >= since {
		return nil
	}
	if !c.checked {
		if err := migrate.Check(ctx, v.Store); err != nil {
			return err
		}
		c.checked = true
	}
	began := v.now()
	all, err := v.Directives(ctx)
	if err != nil {
		return err
	}
	byTable := map[string]*orders{}
	for _, o := range all {
		if byTable[o.Table] == nil {
			byTable[o.Table] = &orders{}
		}
		if to := byTable[o.Table]; o.Mode == "" {
			to.purges = append(to.purges, o)
		} else {
			to.mode = o
		}
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	c.byTable = byTable
	for _, t := range v.tables {
		t.orders.Store(c.ordersFor(t.Schema.Table))
	}
	c.loaded.Store(began)
	return nil
}

// pollLoop does the vault's periodic work. If the store is down, the orders
// stay as they were.
func (v *Storage) pollLoop() {
	for {
		now := time.Now()
		v.clock.follow(now.UnixMicro(), now.Sub(v.clock.start))
		ctx, cancel := context.WithTimeout(v.ctx, v.ReadTimeout)
		err := guard(func() error { return v.loadOrders(ctx) })
		if err == nil {
			v.stalled.Store(false)
		}
		for _, t := range v.Tables() {
			// What fails here is tried again, and the writer logs a store that is down.
			_ = guard(func() error { return t.upkeep(ctx, err == nil) })
		}
		cancel()
		if !v.pause(v.PollInterval, nil) {
			return
		}
	}
}

func (t *Table) upkeep(ctx context.Context, storeUp bool) error {
	now := t.v.now()
	sampled := t.sampler.turn(now)
	if sampled {
		t.warnUnique(now)
	}
	if !storeUp || t.state.Load().binding == nil {
		return nil
	}
	if err := t.v.mark(ctx); err != nil {
		return err
	}
	if now-t.registered.Load() > reregister.Microseconds() {
		if err := t.register(ctx); err != nil {
			return err
		}
	}
	if sampled {
		return t.publishReadiness(ctx, now)
	}
	return nil
}
