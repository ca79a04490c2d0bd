package fx

type (
	Cents  int
	Ticket struct{ ID string }
)

type FX interface {
	//lastgood:read shared
	Unchanged(from, to string) (string, error)
	//lastgood:read shared
	Renamed(from, to string) (string, error)
	//lastgood:read shared
	RenamedOutOfOrder(from, to string) (string, error)
	//lastgood:read user=from
	RenamedUser(from, to string) (string, error)
	//lastgood:read shared
	OldName(from, to string) (string, error)
	//lastgood:read shared
	Swapped(from, to string) (string, error)
	//lastgood:read user=from
	OtherUser(from, to string) (string, error)
	//lastgood:read shared ignore=from
	OtherIgnored(from, to string) (string, error)
	//lastgood:read shared
	RetypedArgument(id Ticket) (string, error)
	//lastgood:read shared
	RetypedResult() (Cents, error)
	//lastgood:read shared
	Widened() (int32, error)
	//lastgood:read shared
	RenamedResult() (bid, ask int, err error)
	//lastgood:read shared
	SwappedResults() (bid, ask int, err error)
}
