package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/internal/termtext"
)

type schemaResult struct {
	Statements []string `json:"statements"`
}

func newSchemaCommand() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print the stored schema as CQL",
		Long: `Print the stored types and tables as CQL, in an order in which they can be created.

Table options, such as compression, are lastgood's defaults and not those of the
live tables.`,
		Example: `  lastgood schema --store lastgood.db
  lastgood schema --store cassandra://db1/lastgood > schema.cql`,
		Args: expectArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.connect(cmd, nil, func(c *connection) error {
				var result schemaResult
				for _, step := range c.schema.Steps() {
					result.Statements = append(result.Statements, c.store.CQL(step)+";")
				}
				return c.print(result, termtext.InertLines(strings.Join(result.Statements, "\n\n")))
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}
