package fx

type (
	Dollars int
	Invoice struct{ ID string }
)

type FX interface {
	//lastgood:read shared
	Unchanged(from, to string) (string, error)
	//lastgood:read shared
	Renamed(from, target string) (string, error)
	//lastgood:read shared
	RenamedOutOfOrder(from, dest string) (string, error)
	//lastgood:read user=who
	RenamedUser(who, to string) (string, error)
	//lastgood:read shared name=old_name
	NewName(from, to string) (string, error)
	//lastgood:read shared
	Swapped(to, from string) (string, error)
	//lastgood:read user=to
	OtherUser(from, to string) (string, error)
	//lastgood:read shared ignore=to
	OtherIgnored(from, to string) (string, error)
	//lastgood:read shared
	RetypedArgument(id Invoice) (string, error)
	//lastgood:read shared
	RetypedResult() (Dollars, error)
	//lastgood:read shared
	Widened() (int64, error)
	//lastgood:read shared
	RenamedResult() (buy, ask int, err error)
	//lastgood:read shared
	SwappedResults() (ask, bid int, err error)
}
