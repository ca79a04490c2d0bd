package classify

import (
	"encoding/binary"
	"errors"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// RetryAfter returns the wait that a response's Retry-After header asks for, in
// seconds or as a date, and 0 if there is none. A date is measured from the
// response's own Date if it has one, so that clock skew does not count.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0
	}
	seconds, err := strconv.ParseUint(value, 10, 64)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return max(until.Sub(now), 0)
}

// askedWait returns the wait that the error v asks for, or 0.
func askedWait(v reflect.Value, s *shape, header http.Header) time.Duration {
	if wait, _ := valueOf[time.Duration](reflect.Indirect(s.waits.read(v))); wait > 0 {
		return wait
	}
	if seconds := integer(s.waitSeconds.read(v)); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	details := s.details.read(v)
	for i := 0; details.IsValid() && i < details.Len(); i++ {
		if name, message := detail(details.Index(i).Interface()); strings.HasSuffix(name, "google.rpc.RetryInfo") {
			return retryDelay(message)
		}
	}
	if header == nil {
		return 0
	}
	return RetryAfter(header, time.Now())
}

// detail opens a detail of a status. It is read as bytes, since the program may
// not have linked its message type.
func detail(d any) (name string, message []byte) {
	switch d := d.(type) {
	case interface { // gRPC
		GetTypeUrl() string
		GetValue() []byte
	}:
		return d.GetTypeUrl(), d.GetValue()
	case interface { // Connect
		Type() string
		Bytes() []byte
	}:
		return d.Type(), d.Bytes()
	}
	return "", nil
}

// retryDelay decodes a RetryInfo, whose one field is a Duration of two varints.
func retryDelay(message []byte) time.Duration {
	const delayTag, secondsTag, nanosTag = 1<<3 | 2, 1 << 3, 2 << 3
	if len(message) < 2 || message[0] != delayTag || int(message[1]) > len(message)-2 {
		return 0
	}
	var wait time.Duration
	for delay := message[2:][:message[1]]; len(delay) > 0; {
		n, size := binary.Uvarint(delay[1:])
		switch {
		case size <= 0 || n > math.MaxInt64: // damaged, or negative
			return 0
		case delay[0] == secondsTag:
			wait = time.Duration(min(n, math.MaxInt32)) * time.Second
		case delay[0] == nanosTag:
			wait += time.Duration(min(n, 1e9))
		}
		delay = delay[1+size:]
	}
	return wait
}
