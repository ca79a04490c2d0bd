package endpoint_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"time"

	kit "github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/ratelimit"
	"github.com/go-kit/kit/sd"
	"github.com/go-kit/kit/sd/lb"
	kithttp "github.com/go-kit/kit/transport/http"
	"golang.org/x/time/rate"

	"github.com/lastgood/lastgood/endpoint"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

type OfferRequest struct{ ID string }

type OfferResponse struct {
	Title string
	Err   error `json:"-"`
}

func (r OfferResponse) Failed() error { return r.Err }

// statusError shows the classifier an HTTP status.
type statusError int

func (e statusError) Error() string   { return http.StatusText(int(e)) }
func (e statusError) StatusCode() int { return int(e) }

func decodeOffer(_ context.Context, r *http.Response) (any, error) {
	if r.StatusCode != http.StatusOK {
		return nil, statusError(r.StatusCode)
	}
	var offer OfferResponse
	err := json.NewDecoder(r.Body).Decode(&offer)
	return offer, err
}

func ExampleMiddleware() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"Title": "5% cashback"}`)
	}))
	target, _ := url.Parse(server.URL)
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	offers, err := middleware.NewMethod[OfferRequest, OfferResponse](cache, "get_offer", middleware.Shared(), nil)
	if err != nil {
		log.Panic(err)
	}
	client := kithttp.NewClient(http.MethodPost, target, kithttp.EncodeJSONRequest, decodeOffer)
	balancer := lb.NewRoundRobin(sd.FixedEndpointer{client.Endpoint()})
	getOffer := kit.Chain(
		endpoint.Middleware(offers),
		ratelimit.NewErroringLimiter(rate.NewLimiter(100, 100)),
	)(lb.Retry(3, 2*time.Second, balancer))

	for range 2 {
		ctx, tracker := middleware.Track(context.Background())
		response, err := getOffer(ctx, OfferRequest{ID: "spring"})
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(response.(OfferResponse).Title, "- from the fallback:", tracker.FellBack())
		server.Close()
	}
	// Output:
	// 5% cashback - from the fallback: false
	// 5% cashback - from the fallback: true
}
