// Package lastgoodtest helps to test a service that uses lastgood.
//
// [NewCache] makes a cache in memory, [Outage] takes the backends away, and [Seed]
// stores an answer of a chosen age. [CheckRoundTrip] shows that a value comes back
// exactly, and [CheckRelease] that a release will serve what the last one stored.
//
// All of them work inside and outside a testing/synctest bubble. Like
// [testing.T.Fatal], they must be called from the test's own goroutine.
package lastgoodtest
