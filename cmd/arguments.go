package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/urfave/cli/v2"
)

// line is a command line, read as far as it names commands.
type line struct {
	command *cli.Command // the last that it names
	// head is the commands and every flag; operands are the rest.
	head, operands []string
	// open is a flag at the very end that still lacks its value.
	open cli.Flag
	// flagBefore has the flag that an operand follows, with or without a value between them.
	flagBefore map[string]cli.Flag
}

func readLine(app *cli.App, words []string) line {
	l := line{command: &cli.Command{Flags: app.Flags, Subcommands: app.Commands}, flagBefore: map[string]cli.Flag{}}
	var last cli.Flag
	for i, word := range words {
		switch sub := l.command.Command(word); {
		case l.open != nil:
			l.open = nil
		case word == "--" || l.command.SkipFlagParsing:
			l.operands = append(l.operands, words[i:]...)
			return l
		case len(word) > 1 && word[0] == '-':
			name, _, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
			last = flagNamed(l.command, name)
			if f, ok := last.(cli.DocGenerationFlag); ok && f.TakesValue() && !hasValue {
				l.open = last
			}
		case sub != nil && len(l.operands) == 0:
			l.command, last = sub, nil
		case len(l.command.Subcommands) > 0: // help, or an unknown command whose flags mean nothing
			l.operands, l.flagBefore[word] = words[i:], last
			return l
		default:
			l.operands, l.flagBefore[word] = append(l.operands, word), last
			continue
		}
		l.head = append(l.head, word)
	}
	return l
}

func flagNamed(command *cli.Command, name string) cli.Flag {
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

// flagsFirst lets flags follow an operand, as in `rke validate prod.yml --strict`. The library would take them
// for operands too.
func (l line) flagsFirst() []string {
	if l.open != nil {
		return l.head // or an operand would become the missing value
	}
	return slices.Concat(l.head, l.operands)
}

// equip gives every command the same answers to a mistyped line.
func (a *app) equip(commands []*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.OnUsageError = badFlag
		if len(command.Subcommands) > 0 {
			a.equip(command.Subcommands)
			command.Description = cmp.Or(command.Description, groupExample(command))
		}
		if command.Action == nil {
			command.Action = a.unknownCommand
			continue
		}
		action := command.Action
		command.Action = func(c *cli.Context) error {
			if len(command.Subcommands) > 0 && c.Args().Present() {
				return a.unknownCommand(c)
			}
			if err := a.line.refuseStray(c); err != nil {
				return err
			}
			return action(c)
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
		near := cli.SuggestFlag(c.Command.Flags, name, true)
		if near != "" && levenshtein.ComputeDistance(strings.TrimLeft(near, "-"), name) <= 2 {
			hint = " (did you mean " + near + "?)"
		}
	}
	return fmt.Errorf("%w%s; `%s --help` lists the flags", err, hint, c.Command.HelpName)
}

func (a *app) unknownCommand(c *cli.Context) error {
	switch word := c.Args().First(); {
	case c.Args().Present():
		hint := "`" + c.Command.HelpName + " --help` lists them"
		if a.line.misplacedBool(word) {
			hint = a.line.meaningOf(c, word)
		}
		return cli.Exit(fmt.Sprintf("there is no command %q; %s", word, hint), exitUnknownCommand)
	case c.Command.HelpName == c.App.HelpName:
		return cli.ShowAppHelp(c)
	}
	return cli.ShowSubcommandHelp(c)
}
