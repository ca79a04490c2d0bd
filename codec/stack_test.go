package codec_test

import (
	"sync"
	"testing"

	"github.com/lastgood/lastgood/codec"
)

//go:noinline
func below(frames int, f func()) int {
	if frames == 0 {
		f()
		return 0
	}
	return below(frames-1, f) + 1
}

// Values are read and written in place on the stack, which moves when it grows.
// A new goroutine at each depth makes it grow at every step of the way.
func TestValuesSurviveAMoveOfTheStack(t *testing.T) {
	type pair struct {
		Name  string
		Count int64
	}
	want := pair{"moved", 7}
	values, err := codec.New[pair](nil)
	if err != nil {
		t.Fatal(err)
	}
	data, err := values.Append(nil, want)
	if err != nil {
		t.Fatal(err)
	}
	encoded := string(data)
	for frames := range 2000 {
		var got pair
		var again []byte
		var wg sync.WaitGroup
		wg.Go(func() { below(frames, func() { got, _ = values.Decode(encoded) }) })
		wg.Go(func() { below(frames, func() { again, _ = values.Append(nil, want) }) })
		wg.Wait()
		if got != want || string(again) != encoded {
			t.Fatalf("%d frames down: decoded %+v, encoded %q", frames, got, again)
		}
	}
}
