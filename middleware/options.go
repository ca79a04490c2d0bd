package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/policy"
	"github.com/lastgood/lastgood/internal/storage"
)

// Options configures a [Cache]. A zero field means its default.
type Options struct {
	// MemoryBytes is the size of the LRU tier in front of the store. The default
	// is 0, which turns the tier off.
	MemoryBytes int64

	// MemoryTrust is how long the LRU tier serves an entry before it checks it
	// against the store, and so how long another instance's newer answer or
	// delete can go unseen. It needs MemoryBytes. The default is 3 seconds.
	MemoryTrust time.Duration

	// MemoryGrace is how long an entry in the LRU tier or the queue is served
	// after its last check, while the store is down. The default is 15 minutes.
	MemoryGrace time.Duration

	// QueueBytes bounds the answers that wait to be written. Past it, the method
	// that holds the most has some dropped and counted. Deletes have as much again.
	// The default is 64 MiB.
	QueueBytes int64

	// ReadTimeout bounds one read of the store. The default is 3 seconds.
	ReadTimeout time.Duration

	// CloseTimeout is how long Close waits for queued writes. The default is 10
	// seconds.
	CloseTimeout time.Duration

	// PollInterval is how often modes and purges are fetched from the store. The
	// default is 3 seconds.
	PollInterval time.Duration

	// ReadinessSamples is about how many calls, over all methods, are checked
	// against the store every ten seconds to measure [Readiness]. The default is
	// 256. A negative value turns sampling off.
	ReadinessSamples int

	// Secret, of at least 16 bytes, makes the hashes of keys and users HMACs.
	// Without it, someone who can read the store can confirm a guess at a short
	// key. Changing it orphans every stored answer.
	Secret []byte

	// OldSecrets are earlier values of Secret. Only EraseUser and ShowUser use them.
	OldSecrets [][]byte

	// EncryptionKeys, of 32 bytes each, turn on the encryption of stored values.
	// The first encrypts, and all are tried to decrypt. To rotate, deploy the new
	// key last in the list, then deploy it first.
	EncryptionKeys [][]byte

	// NoDDL stops this instance from changing the schema. A method that needs a
	// change passes its calls through until someone else has made it.
	NoDDL bool

	// Observer hears of calls, store operations and breaker transitions.
	Observer *Observer

	// Logger gets one line for each kind of problem. The default is slog.Default.
	Logger *slog.Logger
}

const (
	keyBytes      = 32
	minQueueBytes = 1 << 10
)

// problems collects what is wrong with a set of options.
type problems []error

func (p *problems) refuse(bad bool, format string, args ...any) {
	if bad {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

func (p *problems) duration(name string, d, fallback time.Duration) time.Duration {
	p.refuse(d < 0, "%s is %v; give a positive duration, or 0 for the default", name, d)
	return cmp.Or(d, fallback)
}

func (o Options) config() (storage.Config, error) {
	var p problems
	c := storage.Config{
		Logger:         cmp.Or(o.Logger, slog.Default()),
		MemoryBytes:    o.MemoryBytes,
		MemoryTrust:    p.duration("MemoryTrust", o.MemoryTrust, 3*time.Second),
		MemoryGrace:    p.duration("MemoryGrace", o.MemoryGrace, 15*time.Minute),
		QueueBytes:     cmp.Or(o.QueueBytes, 64<<20),
		ReadTimeout:    p.duration("ReadTimeout", o.ReadTimeout, 3*time.Second),
		CloseTimeout:   p.duration("CloseTimeout", o.CloseTimeout, 10*time.Second),
		PollInterval:   p.duration("PollInterval", o.PollInterval, 3*time.Second),
		Samples:        cmp.Or(o.ReadinessSamples, 256),
		Secret:         o.Secret,
		OldSecrets:     o.OldSecrets,
		EncryptionKeys: o.EncryptionKeys,
		NoDDL:          o.NoDDL,
	}
	p.refuse(o.MemoryBytes < 0, "MemoryBytes is %d; give a size, or 0 to turn the LRU tier off", o.MemoryBytes)
	p.refuse(o.MemoryTrust > 0 && o.MemoryBytes == 0, "MemoryTrust is set but the LRU tier is off; set MemoryBytes too")
	p.refuse(o.MemoryBytes > 0 && c.MemoryTrust > c.MemoryGrace, "MemoryTrust (%v) is longer than MemoryGrace (%v); raise MemoryGrace", c.MemoryTrust, c.MemoryGrace)
	p.refuse(c.QueueBytes < minQueueBytes, "QueueBytes is %d; give at least %d, or 0 for the default", o.QueueBytes, minQueueBytes)
	// An empty secret that is not nil is an environment variable that was not set.
	p.refuse(o.Secret != nil && len(o.Secret) < storage.MinSecretBytes, "Secret has %d bytes; give at least %d random ones, or nil for none", len(o.Secret), storage.MinSecretBytes)
	for i, secret := range o.OldSecrets {
		p.refuse(len(secret) < storage.MinSecretBytes, "OldSecrets[%d] has %d bytes, but a secret has at least %d", i, len(secret), storage.MinSecretBytes)
	}
	for i, key := range o.EncryptionKeys {
		p.refuse(len(key) != keyBytes, "EncryptionKeys[%d] has %d bytes; give %d random ones", i, len(key), keyBytes)
	}
	return c, errors.Join(p...)
}

// MethodOptions configures one method. A zero field means its default.
type MethodOptions struct {
	// Timeout, if set, ends a backend call's context after exactly this long. By
	// default only a call that has a stored answer is cut, after 5 seconds or what
	// the backend is known to need. Any other has until its caller's deadline, or a
	// minute if there is none.
	Timeout time.Duration

	// SoftTimeout, if set, serves the stored answer once the backend has taken
	// this long. The call goes on and its answer is saved, so the backend runs on
	// another goroutine, and what the key points to must not change afterwards.
	SoftTimeout time.Duration

	// NoShedding sends every call to a backend that is behind. By default some of
	// those that have a stored answer are served it, with [ReasonShed].
	NoShedding bool

	// Retention is how long an answer is kept, at most 500 days. The default is
	// 30 days.
	Retention time.Duration

	// MaxAge is the oldest answer that may be served. The default is Retention.
	MaxAge time.Duration

	// RefreshAfter, if set, makes a Reversed hit that is older than this ask the
	// backend in the background.
	RefreshAfter time.Duration

	// Breaker may be shared by the methods of one backend. The default is a
	// breaker of the method's own, with default options.
	Breaker *breaker.Breaker

	// Classify sees what the backend func returned, before the default
	// classifier. It can refuse a bad success by returning OutcomeOutage.
	Classify func(value any, err error) Outcome

	// Table names the method's table. The default is the method's name, so set it
	// to the old name when you rename a method.
	Table string

	// Key and Value override how the key and the answer are stored.
	Key   *codec.KeyOptions
	Value *codec.Options
}

var validName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}$`)

// withDefaults checks o and fills it in.
func (o MethodOptions) withDefaults(name string) (MethodOptions, error) {
	var p problems
	checkName := func(what, name string) {
		p.refuse(!validName.MatchString(name), "%s must be 1 to 48 lower-case letters, digits and underscores, starting with a letter, such as get_offer", what)
		p.refuse(strings.HasPrefix(name, "lastgood_"), "%s starts with lastgood_, which is reserved; choose another", what)
	}
	checkName("the name", name)
	if o.Table != "" {
		checkName("Table", o.Table)
	}
	o.Table = cmp.Or(o.Table, name)
	o.Timeout = p.duration("Timeout", o.Timeout, 0)
	o.SoftTimeout = p.duration("SoftTimeout", o.SoftTimeout, 0)
	o.Retention = p.duration("Retention", o.Retention, 30*24*time.Hour)
	o.MaxAge = p.duration("MaxAge", o.MaxAge, o.Retention)
	o.RefreshAfter = p.duration("RefreshAfter", o.RefreshAfter, 0)
	if len(p) > 0 {
		return o, errors.Join(p...)
	}
	p.refuse(o.Timeout > 0 && o.Timeout < time.Millisecond, "Timeout is %v; give at least a millisecond, such as 2*time.Second", o.Timeout)
	p.refuse(o.Retention < time.Second || o.Retention > storage.MaxRetention, "Retention is %v; give between a second and 500 days, such as 30*24*time.Hour", o.Retention)
	p.refuse(o.MaxAge > o.Retention, "MaxAge (%v) is longer than Retention (%v); raise Retention", o.MaxAge, o.Retention)
	timeout := cmp.Or(o.Timeout, policy.DefaultTimeout)
	p.refuse(o.SoftTimeout >= timeout, "SoftTimeout (%v) is not shorter than Timeout (%v), so it would never fire", o.SoftTimeout, timeout)
	p.refuse(o.RefreshAfter >= o.MaxAge, "RefreshAfter (%v) is not shorter than MaxAge (%v), so it would never fire", o.RefreshAfter, o.MaxAge)
	return o, errors.Join(p...)
}

// orZero lets a nil options pointer mean the defaults.
func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
