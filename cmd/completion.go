package cmd

import (
	"embed"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

//go:embed completion
var completionScripts embed.FS

func (a *app) completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a shell's completion script",
		ArgsUsage: "bash|zsh|fish|powershell",
		Description: example("Load the script from your shell's start-up file.",
			"source <(rke completion bash)", "source <(rke completion zsh)", "rke completion fish | source",
			"rke completion powershell | Out-String | Invoke-Expression"),
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			script, err := completionScripts.ReadFile("completion/rke." + c.Args().First())
			if err != nil {
				return fmt.Errorf("there is no completion for %q; name bash, zsh, fish or powershell", c.Args().First())
			}
			_, err = out.Write(script)
			return err
		},
	}
}

// nextWordsCommand serves the scripts. The library's own way appends a flag to the line being
// typed, and after "--" that runs the command.
func (a *app) nextWordsCommand() *cli.Command {
	return &cli.Command{
		Name: "next-words", Hidden: true, SkipFlagParsing: true, HideHelp: true, ArgsUsage: "WORD...",
		Action: func(c *cli.Context) error {
			_, err := fmt.Fprint(a.dataOutput(), nextWords(readLine(c.App, c.Args().Slice())))
			return err
		},
	}
}

// nextWords lists what may follow, one a line. It is empty for a flag's value, where shells offer files.
func nextWords(l line) string {
	if l.open != nil {
		return ""
	}
	var words strings.Builder
	for _, sub := range l.command.VisibleCommands() {
		words.WriteString(sub.Name + "\n")
	}
	for _, flag := range l.command.VisibleFlags() {
		words.WriteString("--" + flag.Names()[0] + "\n")
	}
	if strings.Contains(l.command.ArgsUsage, "|") {
		words.WriteString(strings.ReplaceAll(l.command.ArgsUsage, "|", "\n") + "\n")
	}
	return words.String()
}
