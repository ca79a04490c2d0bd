package cassandra

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/store/storeutil"
)

// Options are the settings of a store. Nil means the defaults. Giving one both
// here and in the URL is an error.
type Options struct {
	// Username and Password are for Cassandra's password authenticator.
	Username, Password string

	// TLS encrypts the connections. Nodes are dialled by address, so their
	// certificates must name it, unless ServerName is set.
	TLS *tls.Config

	// LocalDC is the only data centre to which the store connects. The default
	// is that of the first host to answer.
	LocalDC string

	// Consistency is that of reads and writes. The default is LOCAL_QUORUM. With
	// less than a quorum, a read may miss a newer answer or a delete.
	Consistency gocql.Consistency

	// Replication lets the store create a missing keyspace: "3" for three
	// replicas in each data centre, or "east:3,west:2". By default it creates none.
	Replication string

	// TableOptions is the CQL after WITH for new tables. The default is Zstd
	// compression, and unified compaction where the server has it.
	TableOptions string

	// Configure edits the driver's settings before each attempt to connect, on a
	// goroutine of the store. A host selection policy must be made anew each time.
	Configure func(*gocql.ClusterConfig)

	// Logger gets the driver's messages, at debug level. The default is [slog.Default].
	Logger *slog.Logger
}

// settings are a URL and its options, merged and checked.
type settings struct {
	Options
	hosts       []string
	port        int // of hosts that have none, and of discovered ones
	keyspace    string
	replication string // the entries of its CQL map; empty if the keyspace may not be created
}

var (
	replicas   = regexp.MustCompile(`^[1-9][0-9]?$`)
	dcReplicas = regexp.MustCompile(`^([^:]*[^:\s])\s*:\s*([1-9][0-9]?)$`)
	// These serve both reads and writes.
	consistencies = []gocql.Consistency{gocql.LocalQuorum, gocql.Quorum, gocql.EachQuorum, gocql.All, gocql.LocalOne, gocql.One, gocql.Two, gocql.Three}
)

// finish checks the settings and fills in the defaults.
func (s *settings) finish() (err error) {
	s.Consistency = cmp.Or(s.Consistency, gocql.LocalQuorum)
	switch {
	case !storeutil.ValidName(s.keyspace):
		return errors.New("the keyspace must be given, as 1 to 48 letters, digits and underscores")
	case s.Password != "" && s.Username == "":
		return errors.New("a password needs a username")
	case !slices.Contains(consistencies, s.Consistency):
		return fmt.Errorf("the consistency must be one of %v", consistencies)
	}
	s.replication, err = parseReplication(s.Replication)
	return err
}

func parseReplication(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if replicas.MatchString(text) {
		return "'replication_factor': " + text, nil
	}
	entries := strings.Split(text, ",")
	for i, entry := range entries {
		match := dcReplicas.FindStringSubmatch(strings.TrimSpace(entry))
		if match == nil {
			return "", errors.New(`the replication must be a number of replicas, such as "3", or one for each data centre, such as "east:3,west:2"`)
		}
		entries[i] = fmt.Sprintf("'%s': %s", strings.ReplaceAll(match[1], "'", "''"), match[2])
	}
	return strings.Join(entries, ", "), nil
}
