package cmd

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/urfave/cli/v2"

	"rke/internal/ui"
)

// line is a command line, read as far as it names commands.
type line struct {
	command *cli.Command // the last that it names
	// head is the commands and every flag; operands are the rest.
	head, operands []string
	// open is a flag at the very end that still lacks its value.
	open cli.Flag
}

func readLine(app *cli.App, words []string) line {
	l := line{command: &cli.Command{Flags: app.Flags, Subcommands: app.Commands}}
	for i, word := range words {
		switch sub := l.command.Command(word); {
		case l.open != nil:
			l.open = nil
		case word == "--" || l.command.SkipFlagParsing:
			l.operands = append(l.operands, words[i:]...)
			return l
		case len(word) > 1 && word[0] == '-':
			l.open = valueFlag(l.command, strings.TrimLeft(word, "-"))
		case sub != nil && len(l.operands) == 0:
			l.command = sub
		case len(l.command.Subcommands) > 0: // help, or an unknown command whose flags mean nothing
			l.operands = words[i:]
			return l
		default:
			l.operands = append(l.operands, word)
			continue
		}
		l.head = append(l.head, word)
	}
	return l
}

func valueFlag(command *cli.Command, name string) cli.Flag {
	for _, flag := range command.Flags {
		if f, ok := flag.(cli.DocGenerationFlag); ok && f.TakesValue() && slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

// flagsFirst lets flags follow an operand, as RKE1 did. The library would take them for operands
// too, and `rke up now --config prod.yml` would act on the wrong cluster.
func flagsFirst(app *cli.App, args []string) []string {
	if len(args) == 0 {
		return args
	}
	l := readLine(app, args[1:])
	if l.open != nil {
		l.operands = nil // or one would become the missing value
	}
	return slices.Concat(args[:1], l.head, l.operands)
}

// equip gives every command the same answers to a mistyped line.
func (a *app) equip(commands []*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.OnUsageError = badFlag
		switch action := command.Action; {
		case len(command.Subcommands) > 0:
			a.equip(command.Subcommands)
			command.Action, command.Description = unknownCommand, cmp.Or(command.Description, groupExample(command))
		case command.ArgsUsage == "":
			command.Action = func(c *cli.Context) error {
				if c.Args().Present() {
					ui.NewLogger(os.Stderr, a.options).Warnf("`%s` takes only flags; ignoring %d other argument(s)", c.Command.HelpName, c.NArg())
				}
				return action(c)
			}
		}
	}
	return commands
}

func badFlag(c *cli.Context, err error, _ bool) error {
	hint := ""
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		if slices.ContainsFunc(c.App.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }) {
			return fmt.Errorf("%w; it goes before the command", err)
		}
		if near := cli.SuggestFlag(c.Command.Flags, name, true); near != "" && levenshtein.ComputeDistance(strings.TrimLeft(near, "-"), name) <= 2 {
			hint = " (did you mean " + near + "?)"
		}
	}
	return fmt.Errorf("%w%s; `%s --help` lists the flags", err, hint, c.Command.HelpName)
}

func unknownCommand(c *cli.Context) error {
	switch {
	case c.Args().Present():
		return cli.Exit(fmt.Sprintf("there is no command %q; `%s --help` lists them", c.Args().First(), c.Command.HelpName), exitUnknownCommand)
	case c.Command.HelpName == c.App.HelpName:
		return cli.ShowAppHelp(c)
	}
	return cli.ShowSubcommandHelp(c)
}
