package cmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const (
	exampleHeading = "\n\nExample:\n  "
	helpWidth      = 80
	flagColumn     = 29
)

// example is a command's longer help.
func example(text string, lines ...string) string {
	return text + exampleHeading + strings.Join(lines, "\n  ")
}

// groupExample is the help of a command that only holds others: the first example of each.
func groupExample(group *cli.Command) string {
	var lines []string
	for _, sub := range group.VisibleCommands() {
		_, examples, _ := strings.Cut(sub.Description, exampleHeading)
		first, _, _ := strings.Cut(examples, "\n")
		lines = append(lines, first)
	}
	return example("Each command has its own --help.", lines...)
}

// styleHelp makes help fit 80 columns. The library takes these settings only as globals.
func styleHelp() {
	cli.VersionPrinter = func(c *cli.Context) { _, _ = fmt.Fprintln(c.App.Writer, "rke version", version) }
	cli.FlagStringer = func(flag cli.Flag) string {
		spelling, meaning := describeFlag(flag)
		return fmt.Sprintf("%-*s %s", flagColumn-1, spelling, meaning)
	}
	cli.HelpPrinter = func(w io.Writer, template string, data any) {
		var text strings.Builder
		cli.HelpPrinterCustom(&text, template, data, nil)
		for line := range strings.Lines(text.String()) {
			_, _ = fmt.Fprintln(w, foldHelp(strings.TrimRight(line, " \n")))
		}
	}
}

// foldHelp continues a long line under its last column. An example stays whole, to be copied.
func foldHelp(line string) string {
	text := strings.TrimLeft(line, " ")
	indent := len(line) - len(text)
	cut := strings.LastIndexByte(line[:min(len(line), helpWidth+1)], ' ')
	if gap := strings.LastIndex(text, "  "); strings.HasPrefix(text, "--") && indent < flagColumn {
		indent += flagColumn
	} else if gap >= 0 {
		indent += gap + 2
	}
	if len(line) <= helpWidth || cut <= indent || strings.HasPrefix(line, "     rke ") {
		return line
	}
	return line[:cut] + "\n" + foldHelp(strings.Repeat(" ", indent)+line[cut+1:])
}

// describeFlag gives how a flag is written, and what it does.
func describeFlag(flag cli.Flag) (spelling, meaning string) {
	spelling = "--" + strings.Join(flag.Names(), ", -")
	f, ok := flag.(cli.DocGenerationFlag)
	if !ok {
		return spelling, ""
	}
	meaning = strings.ReplaceAll(f.GetUsage(), "`", "")
	if f.TakesValue() {
		spelling += " " + placeholder(f)
	}
	var notes []string
	if value := strings.Trim(f.GetDefaultText(), `"`); !slices.Contains([]string{"", "false", "0", "0s"}, value) {
		notes = append(notes, "default: "+value)
	}
	for _, name := range f.GetEnvVars() {
		notes = append(notes, "or $"+name)
	}
	if list, ok := flag.(cli.DocGenerationSliceFlag); ok && list.IsSliceFlag() {
		notes = append(notes, "repeatable")
	}
	if len(notes) > 0 {
		meaning += " (" + strings.Join(notes, ", ") + ")"
	}
	return spelling, meaning
}

func placeholder(flag cli.DocGenerationFlag) string {
	switch flag.(type) {
	case *cli.DurationFlag:
		return "TIME"
	case *cli.IntFlag:
		return "N"
	}
	_, rest, _ := strings.Cut(flag.GetUsage(), "`")
	quoted, _, _ := strings.Cut(rest, "`")
	return cmp.Or(quoted, "VALUE")
}
