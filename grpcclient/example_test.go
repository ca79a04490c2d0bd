package grpcclient_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastgood/lastgood/grpcclient"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func Example() {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener) //nolint:errcheck // it ends when it is stopped
	target, creds := listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())

	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is temporary
	store, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(store, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	ic, err := grpcclient.New(cache, "health", middleware.Shared(), &grpcclient.Options{
		Reads: []string{healthpb.Health_Check_FullMethodName},
	})
	if err != nil {
		log.Panic(err)
	}
	conn, err := grpc.NewClient(target, creds, grpc.WithChainUnaryInterceptor(ic.Unary))
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	for range 2 {
		ctx, tracker := middleware.Track(context.Background())
		reply, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{})
		fmt.Println(reply.GetStatus(), err, tracker.FellBack())
		server.Stop()
	}
	// Output:
	// SERVING <nil> false
	// SERVING <nil> true
}
