package faults

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

const killedKeys = 24

// writeUntilKilled rewrites every key with version after version, and prints
// each once it is flushed. Each version also adds a key, and deletes the last one's.
func writeUntilKilled(t *testing.T, location string, version int) {
	s := start(t, teststore.Open(t, location), middleware.Options{})
	for began := time.Now(); time.Since(began) < patience; version++ {
		for key := range killedKeys {
			s.save(fmt.Sprint(key), version, 1+key*key*40)
		}
		s.save(fmt.Sprint("added by ", version), version, 10)
		s.gone(fmt.Sprint("added by ", version-1))
		s.flush()
		fmt.Println("flushed", version)
	}
}

// killWriter returns the last version that a writer flushed before it was killed.
func killWriter(t *testing.T, test, location string, first int, after time.Duration) (flushed int) {
	cmd := child(t, test, fmt.Sprint(first, " ", location))
	var output strings.Builder
	lines := bufio.NewScanner(testrig.Must(cmd.StdoutPipe()))
	testrig.Check(t, cmd.Start())
	for lines.Scan() {
		output.WriteString(lines.Text() + "\n")
		if _, err := fmt.Sscanf(lines.Text(), "flushed %d", &flushed); err == nil && flushed == first+1 {
			time.AfterFunc(after, func() { _ = cmd.Process.Kill() })
		}
	}
	if err := cmd.Wait(); err == nil || flushed <= first || strings.Contains(output.String(), "FAIL") {
		t.Fatalf("the writer ended by itself: %v\n%s", err, &output)
	}
	return flushed
}

func TestAKilledProcessLosesNothingFlushedAndTearsNothing(t *testing.T) {
	if role() != "" {
		var first int
		number, location, _ := strings.Cut(role(), " ")
		testrig.Must(fmt.Sscan(number, &first))
		writeUntilKilled(t, location, first)
		return
	}
	test := t.Name()
	teststore.Each(t, func(t *testing.T, location string) {
		rng, partWay := rand.New(rand.NewPCG(1, 1)), 0
		kills := 50
		if testing.Short() {
			kills = 5
		}
		for round := range kills {
			flushed := killWriter(t, test, location, (round+1)*1_000_000, time.Duration(rng.Int64N(int64(30*time.Millisecond))))
			s := start(t, teststore.Open(t, location), middleware.Options{})
			newest := 0
			for key := range killedKeys {
				version := s.stored(fmt.Sprint(key))
				if newest = max(newest, version); version < flushed {
					t.Fatalf("kill %d: key %d has version %d, but %d was flushed\n%s", round, key, version, flushed, s.log)
				}
			}
			if newest > flushed {
				partWay++
			}
			s.want(fmt.Sprint("added by ", flushed-1), 0)
			testrig.Check(t, s.cache.Close())
		}
		t.Logf("%d of %d kills left a version stored that Flush had not yet confirmed", partWay, kills)
	})
}
