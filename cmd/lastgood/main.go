// Command lastgood is the operator's tool for services that use lastgood.
// Run "lastgood help" for its subcommands.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "lastgood:", err)
		os.Exit(1)
	}
}

// newRootCommand builds the command tree. Each subcommand has a file of its
// own, and does its I/O through the command so that tests can run it.
func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "lastgood",
		Short:         "Inspect and operate services that fall back on their last good answers",
		SilenceErrors: true, // main prints them
		SilenceUsage:  true, // a page of usage would bury the cause
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})
	root.AddCommand(newStatusCommand(), newModeCommand(), newPurgeCommand(), newShowCommand(), newEraseCommand(),
		newCopyCommand(), newSchemaCommand(), newTracesCommand(), newGenCommand())
	return root
}
