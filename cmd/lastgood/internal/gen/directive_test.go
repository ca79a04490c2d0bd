package gen

import (
	"go/types"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestProseIsNoDirective(t *testing.T) {
	for _, line := range []string{
		"// Get reads shared state.", "// Note: read user data first.", "//nolint:revive", "// lastgood saves this answer.",
		"// lastgood reads it back.", "//go:generate go tool lastgood gen --type Shop",
	} {
		if d, err := parseDirective(line); d != nil || err != nil {
			t.Errorf("%q gave %v, %v", line, d, err)
		}
	}
}

func TestSnake(t *testing.T) {
	for name, want := range map[string]string{
		"Get": "get", "GetHTTPStatus": "get_http_status", "UserIDs": "user_ids", "IDsByName": "ids_by_name",
		"GetV2Offer": "get_v2_offer", "GetAUser": "get_a_user", "HTTPUsage": "http_usage", "FX": "fx",
	} {
		if got := snake(name); got != want {
			t.Errorf("snake(%q) = %q, want %q", name, got, want)
		}
	}
}

// Over any run of renames and swaps, a release keeps the last one's table
// exactly when each position means what it did.
func TestVersionsFollowRenamesAndSwaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "b", "c"}
	last := signatureOf(names)
	for range 2000 {
		i, j := random.IntN(3), random.IntN(3)
		swapped := i != j && random.IntN(2) == 0
		if name := string(rune('a' + random.IntN(26))); swapped {
			names[i], names[j] = names[j], names[i]
		} else if !slices.Contains(names, name) {
			names[i] = name
		}
		now := signatureOf(names)
		now.succeed(parseRecords([]byte("//\t"+last.Record()+"\r\n")), false)
		if kept := now.version == last.version; kept == swapped {
			t.Fatalf("from %v to %v: the table is kept: %t", last.names, now.names, kept)
		}
		last = now
	}
}

func signatureOf(names []string) signature {
	r := &read{method: &method{imports: &imports{}}, directive: &directive{}, Stored: "rate"}
	for _, name := range names {
		r.Key = append(r.Key, &variable{declared: name, Type: types.Typ[types.String]})
	}
	return r.signature()
}

func FuzzADirectiveMeansTheSameHoweverItIsSpaced(f *testing.F) {
	f.Add("read user=req.Buyer batch=ids ignore=a,b name=x")
	f.Add("outdates method=Put Cart, Offer(user=a, b.C)")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parseDirective("//lastgood:" + text)
		if d == nil && err == nil {
			t.Fatal("the directive was ignored")
		}
		if err != nil {
			return
		}
		spaced, err := parseDirective("// lastgood: " + strings.ReplaceAll(text, " ", " \t") + "\r")
		if diff := cmp.Diff(d, spaced, cmp.AllowUnexported(directive{}, target{})); diff != "" || err != nil {
			t.Error(err, diff)
		}
	})
}

func FuzzRecordsSurviveAnyDamageAroundThem(f *testing.F) {
	f.Add("<<<<<<< ours\n//\trate 3fa9c1 000000/111111 a b =_\n=======")
	f.Fuzz(func(t *testing.T, damage string) {
		want := signatureOf([]string{"from", "to"})
		records := parseRecords([]byte(damage + "\n//\t" + want.Record() + "\n" + damage))
		if !slices.ContainsFunc(records, func(s signature) bool { return s.Record() == want.Record() }) {
			t.Errorf("got %v", records)
		}
		want.succeed(records, false)
	})
}
