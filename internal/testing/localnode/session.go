package localnode

import (
	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/cassandra"
)

// Session connects an ordinary client to the cluster of a store's location, with
// the hosts, credentials and TLS that the store would use.
func Session(location string) (*gocql.Session, error) {
	plain := make(chan *gocql.ClusterConfig, 1)
	db, err := cassandra.Open(location, &cassandra.Options{Configure: func(own *gocql.ClusterConfig) {
		config := gocql.NewCluster(own.Hosts...)
		config.Port, config.Authenticator, config.SslOpts = own.Port, own.Authenticator, own.SslOpts
		config.ProtoVersion, config.Logger, config.Events = own.ProtoVersion, own.Logger, own.Events
		select {
		case plain <- config:
		default:
		}
	}})
	if err != nil {
		return nil, err
	}
	defer db.Close() //nolint:errcheck // it was opened only to read the URL
	return (<-plain).CreateSession()
}
