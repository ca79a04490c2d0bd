package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/cmd/lastgood/internal/gen"
)

func newGenCommand() *cobra.Command {
	var (
		opts  gen.Options
		check bool
	)
	cmd := &cobra.Command{
		Use:   "gen --type INTERFACE [FOLDER]",
		Short: "Write a wrapper that protects the reads of a Go interface",
		Long: `Write a wrapper that protects the reads of a Go interface.

For --type Shop it writes NewFallbackShop into shop_fallback.gen.go, in the
package in FOLDER or the current one. Methods pass through unless marked:

  //lastgood:read shared            anyone with the same arguments may get the answer
  //lastgood:read user=buyer        the answer belongs to the user in this argument
  //lastgood:read user              or to the user in the context
  //lastgood:outdates Cart Offer(id)  a write, after which these answers are deleted

A read may add batch=ids, interval=from,to with at=Time, ignore=ARGUMENTS, and
name=stored_name. Above an embedded interface, start with method=Get,List.`,
		Example: `  //go:generate go tool lastgood gen --type Shop
  lastgood gen --type Shop --check ./shop`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(opts.Types) == 0 {
				return errors.New("name the interface, as in --type Shop")
			}
			opts.Dir = "."
			if len(args) > 0 {
				opts.Dir = args[0]
			}
			files, err := gen.Generate(cmd.Context(), opts)
			for _, file := range files {
				err = errors.Join(err, updateFile(cmd, file, check))
			}
			return err
		},
	}
	cmd.Flags().StringSliceVar(&opts.Types, "type", nil, "the `interfaces` to wrap: Shop, or shop.Shop for one in another package")
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if a generated file is out of date")
	cmd.Flags().BoolVar(&opts.RenamedTypes, "renamed-types", false, "keep the stored answers of reads whose types were only renamed")
	return cmd
}

func updateFile(cmd *cobra.Command, file gen.File, check bool) error {
	if !file.Stale {
		return nil
	}
	if check {
		return fmt.Errorf("%s is out of date; run go generate", file.Path)
	}
	for _, note := range file.Notes {
		cmd.PrintErrln("lastgood:", note)
	}
	return os.WriteFile(file.Path, file.Source, 0o666)
}
