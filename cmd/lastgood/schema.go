package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/termtext"
	"github.com/lastgood/lastgood/store"
)

type schemaResult struct {
	Statements []string `json:"statements"`
}

func newSchemaCommand() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print the stored schema as CQL, or as SQL for PostgreSQL",
		Long: `Print the stored types and tables as CQL, in an order in which they can be created.
For PostgreSQL, print the SQL that sets the store up and records them.

Table options, such as compression, are lastgood's defaults and not those of the
live tables.`,
		Example: `  lastgood schema --store lastgood.db
  lastgood schema --store cassandra://db1/lastgood > schema.cql`,
		Args: expectArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.connect(cmd, func(c *connection) error {
				var result schemaResult
				// The catalogue comes first, since its script may also set the store up.
				catalog := codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: store.Catalog}}
				others := slices.DeleteFunc(c.schema.Steps(), func(step codec.Step) bool { return step.Table == catalog.Table })
				for _, step := range slices.Insert(others, 0, catalog) {
					result.Statements = append(result.Statements, store.Script(c.store, step)+";")
				}
				return c.print(result, termtext.InertLines(strings.Join(result.Statements, "\n\n")))
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}
