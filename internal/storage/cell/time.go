package cell

import "time"

// Time is a reading of a cache's clock, in microseconds since 1970.
type Time int64

// TimeOf converts t, dropping what is below a microsecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Std converts t to the standard library's type.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)) }

// Add returns the time that is d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns how long after u t is.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// A Stamp orders the writes and deletes of one key: the higher one wins. It is
// taken when a backend call begins, and says nothing of an answer's age. Zero
// means none.
type Stamp int64

// Time returns about when s was taken.
func (s Stamp) Time() Time { return Time(s) }

// MaxSkew is how far ahead of ours another instance's clock may be.
const MaxSkew = time.Minute

// InFuture reports whether t is further ahead of now than skew explains.
func InFuture(t, now Time) bool { return t > now.Add(MaxSkew) }

// A Period is when the backend gave an answer, or the answers that were joined
// into one. An answer that was built from older ones has a time before its stamp.
type Period struct {
	FirstStamp, LastStamp Stamp
	Oldest, Newest        Time
}
