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
	// globals are the flags of rke itself, head the commands with theirs, and operands the rest.
	globals, head, operands []string
	// config is a --config with its value, where it came before a command that has the flag.
	config []string
	// commandWords is how much of head ends with the last command.
	commandWords int
	// open is a flag at the very end that still lacks its value.
	open cli.Flag
	// flagBefore has the flag that an operand follows, with or without a value between them.
	flagBefore map[string]cli.Flag
}

func readLine(app *cli.App, words []string) line {
	l := line{command: &cli.Command{Flags: app.Flags, Subcommands: app.Commands}, flagBefore: map[string]cli.Flag{}}
	root, into := l.command, &l.head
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
			last, into = flagNamed(l.command, name), &l.head
			if global := flagNamed(root, name); global != nil && (last == nil || l.command == root) {
				last, into = global, &l.globals
			} else if name == "config" && len(l.command.Subcommands) > 0 {
				last, into = configFlag(), &l.config
			}
			if f, ok := last.(cli.DocGenerationFlag); ok && f.TakesValue() && !hasValue {
				l.open = last
			}
		case sub != nil && len(l.operands) == 0:
			l.command, last, into, l.commandWords = sub, nil, &l.head, len(l.head)+1
		case len(l.command.Subcommands) > 0: // help, or an unknown command whose flags mean nothing
			l.operands, l.flagBefore[word], l.config = words[i:], last, nil
			return l
		default:
			l.operands, l.flagBefore[word] = append(l.operands, word), last
			continue
		}
		*into = append(*into, word)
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

// flagsFirst puts each flag where the library looks for it, so that one may type `rke validate prod.yml --strict`,
// `rke up --debug` and `rke --config prod.yml up`.
func (l line) flagsFirst() []string {
	if l.open != nil { // it stays last, or another word would become the missing value
		return slices.Concat(l.commandsFor(l.open), []string{"--" + l.open.Names()[0]})
	}
	return slices.Concat(l.globals, l.head[:l.commandWords], l.config, l.head[l.commandWords:], l.operands)
}

// commandsFor is what has to come before a flag.
func (l line) commandsFor(flag cli.Flag) []string {
	if flagNamed(l.command, flag.Names()[0]) == nil {
		return nil
	}
	return l.head[:l.commandWords]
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
		action, isGroup := command.Action, len(command.Subcommands) > 0 // the library adds `help` to each later
		command.Action = func(c *cli.Context) error {
			if isGroup && c.Args().Present() {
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
		} else if near := nearestCommand(c.Command, word); near != "" {
			hint = "did you mean `" + near + "`?"
		}
		return cli.Exit(fmt.Sprintf("there is no command %q; %s", word, hint), exitUnknownCommand)
	case c.Command.HelpName == c.App.HelpName:
		return cli.ShowAppHelp(c)
	}
	return cli.ShowSubcommandHelp(c)
}

// nearestCommand also looks inside the groups, for one that was typed without its group.
func nearestCommand(group *cli.Command, word string) (nearest string) {
	least := min(3, len(word)/2+1)
	consider := func(parent string, command *cli.Command) {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), command.Name); distance < least {
			least, nearest = distance, parent+" "+command.Name
		}
	}
	for _, command := range group.VisibleCommands() {
		consider(group.HelpName, command)
	}
	for _, command := range group.VisibleCommands() {
		for _, inner := range command.VisibleCommands() {
			consider(group.HelpName+" "+command.Name, inner)
		}
	}
	return nearest
}
