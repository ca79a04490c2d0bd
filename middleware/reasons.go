package middleware

import "github.com/lastgood/lastgood/internal/storage"

// Why an answer was not saved: the keys of [MethodStats.Skipped]. Adapters add
// their own.
const (
	SkipNoUser          = "no_user"                 // the scope is per user, and the call had none
	SkipBadKey          = "bad_key"                 // the key cannot be stored exactly
	SkipBadValue        = "bad_value"               // nor can the answer
	SkipBadInterval     = "bad_interval"            // the items were outside the range, or out of order
	SkipKeyChanged      = "key_changed"             // the caller changed the key under a background call
	SkipBackgroundPanic = "background_panic"        // the backend func panicked after its caller had left
	SkipSchema          = storage.SkipSchema        // the method could not migrate
	SkipQueueFull       = storage.SkipQueueFull     // the queue had no room
	SkipDeleteLost      = storage.SkipDeleteLost    // a delete had no room, and a wider one took its place
	SkipQueuedTooLong   = storage.SkipQueuedTooLong // the store was down for a day
	SkipClosed          = storage.SkipClosed        // the cache was closed
	SkipRefused         = storage.SkipRefused       // the store will never accept it
	SkipErased          = storage.SkipErased        // it may belong to a user who was erased meanwhile
)

// Why a stored answer was not served: the keys of [MethodStats.Unusable].
const (
	UnusableStoreError   = storage.MissStore        // the store failed, or was too slow
	UnusableTooOld       = storage.MissTooOld       // it is older than MaxAge
	UnusableFuture       = storage.MissFuture       // it is dated in the future
	UnusablePurged       = storage.MissPurged       // it is from a purged period
	UnusableWideDelete   = storage.MissWideDelete   // it is older than a delete that was widened for lack of room
	UnusableLayout       = storage.MissLayout       // the release that wrote it stored other fields
	UnusableSealed       = storage.MissSealed       // no encryption key opens it
	UnusableCorrupt      = storage.MissCorrupt      // its bytes are damaged
	UnusableUnknownOrder = storage.MissUnknownOrder // an interval's order is not known yet
)

// unsaved is why an answer is not saved. The zero value means that it is.
type unsaved struct {
	reason string
	cause  error
}
