package storage

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lastgood/lastgood/store"
)

// An erasure is logged for the tables that did not exist yet when it was made.
type erasure struct {
	Stamp int64         `json:"stamp_us"`
	Users map[string]ID `json:"users"` // the user's hash, by the secret's fingerprint
}

// MarshalText keeps the catalogue readable.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText is the inverse of MarshalText.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return errors.New("a hash has the wrong length")
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// ErrUnknownSecret means that an erasure could not find its user in some table.
var ErrUnknownSecret = errors.New("a secret that was not given")

func erasureRow(stamp int64) string { return fmt.Sprintf("%020d", stamp) }

// EraseUser removes user from every per-user table in the catalogue.
func (v *Storage) EraseUser(ctx context.Context, user string) error {
	if v.ctx.Err() != nil {
		return ErrClosed
	}
	stamp, hashes := v.clock.barrier(), map[string]ID{}
	for fingerprint, h := range v.hashers {
		hashes[fingerprint] = h.user(nil, user)
	}
	hide := func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.memory.addDrop(hashes[v.hasher.fingerprint], stamp, v.now())
	}
	hide()
	defer hide()

	if err := v.logErasure(ctx, erasure{stamp, maps.Clone(hashes)}); err != nil {
		return err
	}

	if err := v.readMark(ctx); err != nil {
		return err
	}
	known, err := v.Registrations(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, r := range known {
		if !r.PerUser {
			continue
		}
		id, ok := hashes[r.Secret]
		if !ok {
			errs = append(errs, fmt.Errorf("method %q was written with %w (fingerprint %q); add it to the old secrets and erase again", r.Method, ErrUnknownSecret, r.Secret))
			continue
		}
		err := v.eraseFrom(ctx, r, id, stamp)
		if err == nil && r.Paged {
			// A merge may have rewritten the user's answers since the stamp was taken.
			// Now that the floor is in place none can, so a second pass gets their bytes.
			err = v.eraseFrom(ctx, r, id, v.clock.barrier())
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("method %q: %w", r.Method, err))
		}
	}
	return errors.Join(errs...)
}

func (v *Storage) logErasure(ctx context.Context, e erasure) error {
	known, err := v.Registrations(ctx)
	if err != nil {
		return err
	}
	// Where any secret is in use, the plain hash would undo it. A new table with
	// no secret then gives up all its older writes instead of this user's.
	if len(e.Users) > 1 || slices.ContainsFunc(known, func(r Registration) bool { return r.Secret != noSecret }) {
		delete(e.Users, noSecret)
	}
	put := func() error {
		return v.putRecord(ctx, partitionErasures, fmt.Sprintf("%s/%x", erasureRow(e.Stamp), v.instance), e, 2*maxQueued)
	}
	if err := put(); !errors.Is(err, store.ErrNoTable) {
		return err
	}
	if err := v.awaitRound(ctx, nil); err != nil {
		return err
	}
	return put()
}

func (v *Storage) eraseFrom(ctx context.Context, r Registration, user ID, stamp int64) error {
	stamp = v.lift(stamp)
	keys := make([]store.Key, userBuckets)
	for bucket := range keys {
		keys[bucket].Partition = slices.Concat(user[:], []byte{byte(bucket)})
	}
	mutations := make([]store.Mutation, len(keys))
	var rows store.Range
	if r.Paged {
		// Pages carry the time of their last merge, so a floor voids their answers.
		// It has the delete's stamp, or deleting a page could uncover an older answer.
		for i, key := range keys {
			mutations[i] = floorAt(r.Table, key, stamp, MaxRetention)
		}
		if err := v.apply(ctx, mutations...); err != nil && !errors.Is(err, store.ErrNoTable) {
			return err
		}
		rows = store.Range{From: userFloor.To}
	}
	for i, key := range keys {
		mutations[i] = store.Mutation{Op: store.DeleteRange, Table: r.Table, Key: key, Rows: rows, Stamp: stamp}
	}
	if err := v.apply(ctx, mutations...); !errors.Is(err, store.ErrNoTable) {
		return err
	}
	return nil
}

// replayErasures applies to t the erasures made since it could have accepted a
// write. It returns the stamp of the last one whose user it cannot identify.
func (t *Table) replayErasures(ctx context.Context) (floor int64, err error) {
	log, err := records[erasure](ctx, t.v, partitionErasures, erasureRow(t.created))
	if err != nil {
		return 0, err
	}
	r := t.registration()
	for _, e := range log {
		user, ok := e.Users[r.Secret]
		if !ok {
			floor = e.Stamp
			continue
		}
		t.v.mu.Lock()
		t.v.memory.addDrop(user, e.Stamp, t.v.now())
		t.v.mu.Unlock()
		if err := t.v.eraseFrom(ctx, r, user, e.Stamp); err != nil {
			return 0, err
		}
	}
	return floor, nil
}
