package lastgoodtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/lastgood/lastgood/lastgoodtest"
	"github.com/lastgood/lastgood/middleware"
)

// This file uses the kit as a service's own tests would.

type Offer struct {
	Title string
	Cents int64
}

func newOffers(cache *middleware.Cache) (*middleware.Method[string, Offer], error) {
	return middleware.NewMethod[string, Offer](cache, "get_offer", middleware.Shared(), nil)
}

func getOffer(context.Context, string) (Offer, error) { return Offer{"Platinum card", 9900}, nil }

func TestOfferDuringAnOutage(t *testing.T) {
	cache := lastgoodtest.NewCache(t, nil)
	offers, err := newOffers(cache)
	if err != nil {
		t.Fatal(err)
	}
	lastgoodtest.Seed(t.Context(), t, offers, "spring", Offer{Title: "Gold card"}, 3*time.Hour)
	lastgoodtest.Outage(t, cache)

	offer, res, err := offers.Do(t.Context(), "spring", getOffer)
	if err != nil || offer.Title != "Gold card" || res.Age < 3*time.Hour {
		t.Errorf("got %+v, %+v, %v", offer, res, err)
	}
}

func TestOfferCanBeStored(t *testing.T) {
	lastgoodtest.CheckRoundTrip(t, Offer{Title: "Gold card", Cents: 4900}, nil)
}

func TestRelease(t *testing.T) {
	cache := lastgoodtest.NewCache(t, nil)
	if _, err := newOffers(cache); err != nil {
		t.Fatal(err)
	}
	lastgoodtest.CheckRelease(t, cache, "testdata/lastgood.json")
}
