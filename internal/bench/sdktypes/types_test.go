package sdktypes

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithy "github.com/aws/smithy-go/middleware"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/go-github/v93/github"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
	"github.com/stripe/stripe-go/v85"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastgood/lastgood/codec/protobuf"
	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

// filler sets every exported field to a value of its own, down to a depth.
type filler struct{ next int64 }

func filled[T any](depth int) *T {
	v := new(T)
	new(filler).fill(reflect.ValueOf(v).Elem(), depth)
	return v
}

func (f *filler) fill(v reflect.Value, depth int) {
	f.next++
	switch v := v.Addr().Interface().(type) {
	case *time.Time:
		*v = time.Unix(1.7e9+f.next, f.next).In(time.FixedZone("", 3600))
		return
	case *resource.Quantity:
		*v = resource.MustParse(fmt.Sprint(f.next, "m"))
		return
	case *metav1.FieldsV1:
		v.SetRawString(`{"f:spec":{}}`)
		return
	case *stripe.PaymentSource: // only one of its choices is ever set
		*v = stripe.PaymentSource{ID: "c", Type: stripe.PaymentSourceTypeCard, Card: &stripe.Card{ID: "c", Object: "card"}}
		return
	case *big.Int:
		v.SetInt64(-f.next)
		return
	case *decimal.Decimal:
		*v = decimal.New(f.next*100, -4)
		return
	case *money:
		*v = money(decimal.New(f.next, -2))
		return
	case *any:
		*v = map[string]any{"list": []any{float64(f.next), "x", nil}}
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("text ", f.next))
	case v.CanInt():
		v.SetInt(f.next)
	case v.CanUint():
		v.SetUint(uint64(f.next))
	case v.CanFloat():
		v.SetFloat(float64(f.next) / 3)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				f.fill(field, depth)
			}
		}
	case depth == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem(), depth-1)
	case kind == reflect.Map:
		key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(key, depth-1)
		f.fill(elem, depth-1)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, elem)
	case kind == reflect.Slice, kind == reflect.Array:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		for i := range v.Len() {
			f.fill(v.Index(i), depth-1)
		}
	}
}

var errDown = errors.New("down")

// release runs a service that is given v, and then one that meets an outage. It
// returns what the second serves, and the log.
func release[T any](t *testing.T, path string, v T, options *codec.Options) (served T, log string, err error) {
	t.Helper()
	var out bytes.Buffer
	for _, backendErr := range []error{nil, errDown} {
		cache := testrig.Must(middleware.New(testrig.Must(sqlite.Open(path, nil)), &middleware.Options{Logger: slog.New(slog.NewTextHandler(&out, nil))}))
		method := testrig.Must(middleware.NewMethod[string, T](cache, "get", middleware.Shared(), &middleware.MethodOptions{Value: options}))
		if err := cache.Init(t.Context()); err != nil {
			t.Fatal(err)
		}
		served, _, err = method.Do(t.Context(), "key", func(context.Context, string) (T, error) { return v, backendErr })
		if backendErr == nil && (err != nil || !reflect.DeepEqual(served, v)) {
			t.Fatalf("the caller did not get the backend's answer: %v", err)
		}
		if err := cache.Close(); err != nil {
			t.Fatal(err)
		}
	}
	return served, strings.ReplaceAll(out.String(), `\"`, `"`), err
}

var exactly = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmp.Comparer(func(a, b time.Time) bool { return a.Format(time.RFC3339Nano) == b.Format(time.RFC3339Nano) }),
	cmp.Comparer(func(a, b decimal.Decimal) bool { return a.Equal(b) && a.Exponent() == b.Exponent() }),
	cmp.Transformer("decimal", func(m money) decimal.Decimal { return decimal.Decimal(m) }),
	protocmp.Transform(),
}

func survives[T any](t *testing.T, path string, v T, options *codec.Options, ignore ...cmp.Option) {
	t.Helper()
	got, log, err := release(t, path, v, options)
	if err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	if diff := cmp.Diff(v, got, append(ignore, exactly)...); diff != "" {
		t.Error(diff)
	}
}

func newFile(t *testing.T) string { return filepath.Join(t.TempDir(), "cache.db") }

// needs checks that the log spells out a line, and that it is enough on the same store.
func needs[T any](t *testing.T, v T, line string, override codec.Override, ignore ...cmp.Option) {
	t.Helper()
	path := newFile(t)
	if _, log, err := release(t, path, v, nil); !errors.Is(err, errDown) || !strings.Contains(log, line) {
		t.Fatalf("got %v, and the log lacks %s:\n%s", err, line, log)
	}
	survives(t, path, v, &codec.Options{Overrides: []codec.Override{override}}, ignore...)
}

func TestGitHub(t *testing.T) {
	survives(t, newFile(t), filled[github.Repository](4), nil)
	survives(t, newFile(t), filled[github.Issue](4), nil)
	const body = `{"id":1,"name":"r","owner":{"login":"o"},"created_at":"2020-01-02T03:04:05Z","topics":[],"custom_properties":{"team":["a"]}}`
	survives(t, newFile(t), testrig.Must(getRepository(t.Context(), serve(t, 200, body))), nil)
}

func TestStripe(t *testing.T) {
	line, skip := `codec.Skip[stripe.Customer]("APIResource.LastResponse")`, codec.Skip[stripe.APIResource]("LastResponse")
	survives(t, newFile(t), filled[stripe.Customer](5), &codec.Options{Overrides: []codec.Override{skip}},
		cmpopts.IgnoreTypes(stripe.APIResource{}))
	const body = `{"id":"cus_1","object":"customer","balance":-500,"metadata":{"a":"b"},
		"default_source":{"id":"card_1","object":"card","last4":"4242","customer":"cus_1"},"address":{"city":"Leeds"}}`
	needs(t, testrig.Must(getCustomer(t.Context(), serve(t, 200, body))), line, skip, cmpopts.IgnoreTypes(stripe.APIResource{}))
}

func TestKubernetes(t *testing.T) {
	const (
		line = `codec.Encode[resource.Quantity](codec.JSON)`
		body = `{"kind":"Pod","apiVersion":"v1","metadata":{"name":"p","creationTimestamp":"2020-01-02T03:04:05Z",
			"managedFields":[{"manager":"kubectl","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{}}}]},
			"spec":{"containers":[{"name":"c","resources":{"limits":{"cpu":"500m","memory":"1Gi"}},"livenessProbe":{"httpGet":{"port":"web"}}}]}}`
	)
	needs(t, filled[corev1.Pod](12), line, codec.Encode[resource.Quantity](codec.JSON))
	needs(t, testrig.Must(getPod(t.Context(), serve(t, 200, body))), line, codec.Encode[resource.Quantity](codec.JSON))
}

func TestS3(t *testing.T) {
	survives(t, newFile(t), filled[s3.ListObjectsV2Output](6), nil)
	survives(t, newFile(t), filled[s3.HeadObjectOutput](6), nil)
	const body = `<ListBucketResult><Name>b</Name><Contents><Key>k</Key><LastModified>2020-01-02T03:04:05.000Z</LastModified><Size>7</Size></Contents></ListBucketResult>`
	needs(t, testrig.Must(listObjects(t.Context(), serve(t, 200, body))),
		`codec.Skip[middleware.Metadata]("values")`, codec.Skip[smithy.Metadata]("values"), cmpopts.IgnoreTypes(smithy.Metadata{}))
}

func TestS3sBodyIsNeverLeftOut(t *testing.T) {
	options := &codec.Options{Overrides: []codec.Override{
		codec.Skip[smithy.Metadata]("values"), codec.Skip[s3.GetObjectOutput]("Body"),
	}}
	object := testrig.Must(s3Client(serve(t, 200, "data")).GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("b"), Key: new("k")}))
	defer object.Body.Close()
	if !testrig.Must(codec.New[*s3.GetObjectOutput](options)).HoldsStream(&object) {
		t.Error("the body was not found")
	}
	if _, log, err := release(t, newFile(t), object, options); !errors.Is(err, errDown) || !strings.Contains(log, "stream") {
		t.Errorf("got %v, and the log:\n%s", err, log)
	}
}

func TestProtobufWithAOneof(t *testing.T) {
	_, err := codec.New[*structpb.Value](nil)
	if err == nil || !strings.Contains(err.Error(), "Encodings: []codec.Encoding{protobuf.Encoding{}}") {
		t.Errorf("got %v", err)
	}
	v := testrig.Must(structpb.NewValue(map[string]any{"a": []any{1.5, "x", nil, false}}))
	survives(t, newFile(t), v, &codec.Options{Encodings: []codec.Encoding{protobuf.Encoding{}}})
}

type money decimal.Decimal

type row struct {
	Balance  money
	ID       uuid.UUID
	Parent   uuid.NullUUID
	Amount   decimal.Decimal
	Fee      decimal.NullDecimal
	Note     sql.NullString
	Closed   sql.NullTime
	Branch   sql.Null[int32]
	Rate     pgtype.Numeric
	Opened   pgtype.Timestamptz
	Term     pgtype.Interval
	Owner    pgtype.UUID
	Tags     pgtype.Array[pgtype.Text]
	Validity pgtype.Range[pgtype.Date]
	Extra    pgtype.Hstore
}

func TestDatabaseRow(t *testing.T) {
	survives(t, newFile(t), []row{*filled[row](4), {}, {Amount: decimal.RequireFromString("-123456789012345678901234567890.10")}}, nil)

	layout := testrig.Must(codec.New[row](nil)).Layout()
	cql := codec.NewPlan(codec.Catalog{}, []codec.Method{{Table: "t", Key: layout, Value: layout}}).String()
	if !strings.Contains(cql, `"id" uuid`) || !strings.Contains(cql, `"amount" decimal`) {
		t.Errorf("the schema lacks the native types:\n%s", cql)
	}
}
