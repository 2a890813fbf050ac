package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/topo/topo/cmd/topo/internal/project"
	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/base/printable"
)

func (c *cli) newProject() *cobra.Command {
	var checkout string
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Start a project with a topology and its test",
		Long: `Start a project with a topology and its test, in the new folder NAME.

It uses the Topo that this command was built from: a published version, or a checkout.`,
		Example: "  topo new shop && cd shop && go test && go run .",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("new takes one name, for the topology and its folder")
			}
			return name.Check("topology", args[0])
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := project.Own()
			if checkout != "" {
				source, err = project.Checkout(checkout)
			}
			if err == nil {
				err = project.Create(cmd.Context(), args[0], source)
			}
			if err != nil {
				return err
			}
			uses := "Topo " + source.Version
			if source.Checkout != "" {
				uses = "the checkout of Topo in " + printable.Line(source.Checkout)
			}
			created := struct {
				Name string `json:"name"`
				project.Source
			}{args[0], source}
			return c.print(cmd, created, fmt.Sprintf("Created %s, which uses %s. Next:\n\n"+
				"  cd %[1]s\n  go test\n  go run .\n  topo submit .   # with topo dev running\n", args[0], uses))
		},
	}
	cmd.Flags().StringVar(&checkout, "checkout", "", "the `folder` of a checkout of Topo for the project to use")
	return cmd
}
