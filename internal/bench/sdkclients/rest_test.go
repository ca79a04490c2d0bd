package sdkclients

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/stripe/stripe-go/v85"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func TestStripe(t *testing.T) {
	customer := respond(http.StatusOK, `{"id":"cus_1","name":"Ann"}`, "Cache-Control", "no-cache, no-store")
	s := newService(t, customer)
	cache, _ := newCache(t)
	transport, err := httpclient.New(cache, "stripe", middleware.Shared(), nil, &httpclient.Options{IgnoreNoStore: true})
	testrig.Check(t, err)
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &s.URL, HTTPClient: &http.Client{Transport: transport},
		MaxNetworkRetries: new(int64(0)), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	getAs := func(key string) read {
		client := stripe.NewClient(key, stripe.WithBackends(backends))
		return func(ctx context.Context) (string, error) {
			c, err := client.V1Customers.Retrieve(ctx, "cus_1", nil)
			if err != nil {
				return "", err
			}
			return c.Name, nil
		}
	}
	get := getAs("sk_test_ann")
	get.want(t, "Ann", false)

	// Stripe updates by POST.
	testrig.Must(stripe.NewClient("sk_test_ann", stripe.WithBackends(backends)).V1Customers.Update(t.Context(), "cus_1", nil))
	s.handle(respond(http.StatusServiceUnavailable, ""))
	get.wantError(t)

	s.handle(customer)
	get.survivesOutages(t, s, "Ann")
	getAs("sk_test_bob").wantError(t)
}

func TestKubernetes(t *testing.T) {
	const pod = `{"kind":"Pod","apiVersion":"v1","metadata":{"name":"p"}}`
	s := newService(t, func(w http.ResponseWriter, r *http.Request) {
		respond(http.StatusOK, pod, "Cache-Control", "no-cache, private")(w, r)
		if r.URL.Query().Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	cache, _ := newCache(t)
	scheme := runtime.NewScheme()
	testrig.Check(t, corev1.AddToScheme(scheme))
	config := &rest.Config{Host: s.URL, APIPath: "/api", BearerToken: "none", ContentConfig: rest.ContentConfig{
		GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}}

	base, err := rest.TransportFor(config)
	testrig.Check(t, err)
	cluster := middleware.PerUser(func(context.Context) string { return "controller" })
	transport, err := httpclient.New(cache, "kubernetes", cluster, base, &httpclient.Options{IgnoreNoStore: true})
	testrig.Check(t, err)

	// The typed clients wrap this one, and are slow to compile.
	client := testrig.Must(rest.RESTClientForConfigAndClient(config, &http.Client{Transport: transport}))
	watch := testrig.Must(client.Get().Resource("pods").Param("watch", "true").Stream(t.Context()))
	if got, err := io.ReadAll(io.LimitReader(watch, int64(len(pod)))); string(got) != pod {
		t.Errorf("the watch gave %q, %v", got, err)
	}
	testrig.Check(t, watch.Close())
	if got := cache.Stats().Methods["kubernetes"].PassedThrough; got[httpclient.PassStream] != 1 {
		t.Errorf("passed through: %v", got)
	}

	read(func(ctx context.Context) (string, error) {
		var got corev1.Pod
		err := client.Get().Namespace("n").Resource("pods").Name("p").MaxRetries(0).Do(ctx).Into(&got)
		return got.Name, err
	}).survivesOutages(t, s, "p")
}

var repositories = respond(http.StatusOK, `[{"name":"r"}]`, "Cache-Control", "private, max-age=60, s-maxage=60",
	"Vary", "Accept, Authorization, Cookie, X-GitHub-OTP", "Link", `<https://api.github.invalid/r?page=2>; rel="next"`)

func listRepositories(url string, transport http.RoundTripper) read {
	url += "/"
	client := testrig.Must(github.NewClient(github.WithURLs(&url, &url), github.WithTransport(transport)))
	return func(ctx context.Context) (string, error) {
		list, resp, err := client.Repositories.ListByOrg(ctx, "o", nil)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s, next page %d", list[0].GetName(), resp.NextPage), nil
	}
}

func TestGitHubWithAFixedTokenNeedsNoOption(t *testing.T) {
	s := newService(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Age", "120") // past the limit for a cache that users share
		repositories(w, r)
	})
	cache, _ := newCache(t)
	transport := testrig.Must(httpclient.New(cache, "github", middleware.Shared(), nil, nil))
	getAs := func(token string) read {
		source := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})
		return listRepositories(s.URL, &oauth2.Transport{Source: source, Base: transport})
	}
	getAs("ann").survivesOutages(t, s, "r, next page 2")
	getAs("bob").wantError(t)
}

func TestGitHubOutlivesItsTokenService(t *testing.T) {
	hung := make(chan struct{})
	// Each token has expired by the next call.
	issue := respond(http.StatusOK, `{"access_token":"t","expires_in":1}`)
	for name, c := range map[string]struct {
		fault  func(*service)
		served bool
	}{
		"closed":  {func(s *service) { s.Close() }, true},
		"503":     {func(s *service) { s.handle(respond(http.StatusServiceUnavailable, "")) }, true},
		"404":     {func(s *service) { s.handle(http.NotFound) }, true},
		"hung":    {func(s *service) { s.handle(func(http.ResponseWriter, *http.Request) { <-hung }) }, true},
		"revoked": {func(s *service) { s.handle(respond(http.StatusBadRequest, `{"error":"invalid_grant"}`)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			api, tokens := newService(t, repositories), newService(t, issue)
			if name == "hung" {
				defer close(hung)
			}
			cache, _ := newCache(t)
			config := clientcredentials.Config{ClientID: "id", TokenURL: tokens.URL, AuthStyle: oauth2.AuthStyleInHeader}

			ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 2 * time.Second})
			withToken := &oauth2.Transport{Source: config.TokenSource(ctx)}
			account := middleware.PerUser(func(context.Context) string { return config.ClientID })
			transport, err := httpclient.New(cache, "github", account, withToken, nil)
			testrig.Check(t, err)

			get := listRepositories(api.URL, transport)
			get.want(t, "r, next page 2", false)
			if c.fault(tokens); c.served {
				get.want(t, "r, next page 2", true)
			} else {
				get.wantError(t)
			}
		})
	}
}
