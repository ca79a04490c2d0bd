package sdktypes

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-github/v93/github"
	"github.com/stripe/stripe-go/v85"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/lastgood/lastgood/internal/testing/testrig"
)

// serve returns the URL of a server that gives every request one answer.
func serve(t *testing.T, status int, body string, headers ...string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// Each client has its retries switched off.

func getRepository(ctx context.Context, url string) (*github.Repository, error) {
	url += "/"
	repository, _, err := testrig.Must(github.NewClient(github.WithURLs(&url, &url))).Repositories.Get(ctx, "o", "r")
	return repository, err
}

func getCustomer(ctx context.Context, url string) (*stripe.Customer, error) {
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &url, MaxNetworkRetries: new(int64(0)), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	return stripe.NewClient("sk_test_none", stripe.WithBackends(backends)).V1Customers.Retrieve(ctx, "cus_1", nil)
}

func s3Client(url string) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &url, UsePathStyle: true, Region: "eu-west-1",
		Credentials: aws.AnonymousCredentials{}, Retryer: aws.NopRetryer{},
	})
}

func listObjects(ctx context.Context, url string) (*s3.ListObjectsV2Output, error) {
	return s3Client(url).ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: new("b")})
}

// getPod uses the REST client that the typed clients wrap, which are slow to compile.
func getPod(ctx context.Context, url string) (*corev1.Pod, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	client := testrig.Must(rest.RESTClientFor(&rest.Config{Host: url, APIPath: "/api", ContentConfig: rest.ContentConfig{
		GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}}))
	pod := new(corev1.Pod)
	return pod, client.Get().Namespace("n").Resource("pods").Name("p").MaxRetries(0).Do(ctx).Into(pod)
}
