package iface

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/middleware"
)

// A Builder adds the reads of one interface to a cache. After the first error
// it adds nothing more. It is not safe for concurrent use.
type Builder struct {
	cache     *middleware.Cache
	prefix    string
	defaults  middleware.MethodOptions
	encodings []codec.Encoding
	err       error
}

// NewBuilder returns a builder for the implementation next. Each read is named
// prefix_name, and takes from defaults the options that it leaves zero. Unless
// defaults has a breaker, the reads share a new one. The encodings apply to keys
// and answers, after those in the options.
func NewBuilder(cache *middleware.Cache, next any, prefix string, defaults middleware.MethodOptions, encodings ...codec.Encoding) *Builder {
	b := &Builder{cache: cache, prefix: prefix, defaults: defaults, encodings: encodings}
	switch {
	case next == nil:
		b.refuse("next is nil; pass the implementation to protect")
	case defaults.Table != "":
		b.refuse("Defaults.Table is set, but each method needs a table of its own; set it in that method's options")
	case defaults.Breaker == nil:
		b.defaults.Breaker, b.err = breaker.New(nil)
	}
	return b
}

// Err returns the first error.
func (b *Builder) Err() error { return b.err }

func (b *Builder) refuse(problem string) {
	b.err = cmp.Or(b.err, errors.New("lastgood: "+b.prefix+": "+problem))
}

// PerUser is [middleware.PerUser], except that [ForUser] overrules the func.
func (b *Builder) PerUser(user func(context.Context) string) middleware.Scope {
	if user == nil {
		b.refuse(`the option User is nil, but a method is marked "read user"; give a func that finds the user in a context`)
	}
	return middleware.PerUser(func(ctx context.Context) string {
		if named, ok := ctx.Value(forUserKey{}).(string); ok {
			return named
		}
		return user(ctx)
	})
}

type forUserKey struct{}

// ForUser names the user whose answers a Forget or ForgetUser is to delete, as
// when a payment outdates the payee's balance. Use the context for nothing else:
// a read under it would be stored as that user's.
func ForUser(ctx context.Context, user string) context.Context {
	return context.WithValue(middleware.AsUser(ctx, user), forUserKey{}, user)
}

// Method adds a read. Its table is named after it and its version, which stands
// for its signature, so answers are never read under another signature.
func Method[K, V any](b *Builder, name, version string, scope middleware.Scope, opts middleware.MethodOptions) (m *middleware.Method[K, V]) {
	if b.err == nil {
		name, opts = b.resolve(name, version, opts)
		m, b.err = middleware.NewMethod[K, V](b.cache, name, scope, &opts)
	}
	return m
}

// Batch is [Method] for a batch.
func Batch[ID comparable, V any](b *Builder, name, version string, scope middleware.Scope, opts middleware.MethodOptions) (m *middleware.Batch[ID, V]) {
	if b.err == nil {
		name, opts = b.resolve(name, version, opts)
		m, b.err = middleware.NewBatch[ID, V](b.cache, name, scope, &opts)
	}
	return m
}

// Interval is [Method] for an interval.
func Interval[K, T any](
	b *Builder, name, version string, scope middleware.Scope, opts middleware.IntervalOptions, when func(T) time.Time,
) (m *middleware.Interval[K, T]) {
	if b.err == nil {
		name, opts.MethodOptions = b.resolve(name, version, opts.MethodOptions)
		m, b.err = middleware.NewInterval[K](b.cache, name, scope, when, &opts)
	}
	return m
}

// resolve returns a read's full name and options.
func (b *Builder) resolve(name, version string, opts middleware.MethodOptions) (string, middleware.MethodOptions) {
	// By reflection, so that an option added later is inherited too.
	own, defaults := reflect.ValueOf(&opts).Elem(), reflect.ValueOf(b.defaults)
	for i := range own.NumField() {
		if field := own.Field(i); field.IsZero() {
			field.Set(defaults.Field(i))
		}
	}
	if len(b.encodings) > 0 {
		key, value := *cmp.Or(opts.Key, &codec.KeyOptions{}), *cmp.Or(opts.Value, &codec.Options{})
		key.Encodings = slices.Concat(key.Encodings, b.encodings)
		value.Encodings = slices.Concat(value.Encodings, b.encodings)
		opts.Key, opts.Value = &key, &value
	}
	name = b.prefix + "_" + name
	opts.Table = cmp.Or(opts.Table, shorten(name+"_"+version))
	return shorten(name), opts
}

// shorten fits a name into the 48 characters that a method or a table may have.
// Stored answers are found by the result, so it must never change.
func shorten(name string) string {
	if len(name) <= 48 {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s_%x", name[:39], sum[:4])
}
