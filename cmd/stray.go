package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/internal/pure/config"
)

// refuseStray stops a command that was given a word it has no use for. Ignoring the word would widen the
// command: `rke remove node4` would remove the cluster.
func (l line) refuseStray(c *cli.Context) error {
	words, takes := c.Args().Slice(), "only flags"
	switch {
	case c.Command.SkipFlagParsing:
		return nil
	case strings.Contains(c.Command.ArgsUsage, " ") && len(words) > 1 && !slices.ContainsFunc(words, l.misplacedBool):
		words, takes = words[2:], "two arguments"
	case c.Command.ArgsUsage != "" && len(words) > 0 && !l.misplacedBool(words[0]):
		words, takes = words[1:], "one argument"
	}
	if len(words) == 0 {
		return nil
	}
	given := strconv.Quote(words[0])
	if c.IsSet("access-key") || c.IsSet("secret-key") {
		given = "a word that is not shown, as it may be part of a key"
	}
	return fmt.Errorf("`%s` takes %s, but was also given %s, so nothing was done; %s",
		c.Command.HelpName, takes, given, l.meaningOf(c, words[0]))
}

// refusePrivateKeys comes before the command line is parsed, since any later error might quote the word.
func refusePrivateKeys(words []string) error {
	const refusal = "%s holds the text of a private key, so nothing was done; give a file's path instead"
	for i, word := range words {
		if _, value, _ := strings.Cut(word, "="); config.HoldsPrivateKey(word) || config.HoldsPrivateKey(value) {
			return fmt.Errorf(refusal, "argument "+strconv.Itoa(i+1))
		}
	}
	if config.HoldsPrivateKey(os.Getenv("RKE_CONFIG")) {
		return fmt.Errorf(refusal, "RKE_CONFIG")
	}
	return nil
}

// misplacedBool reports whether an operand was meant as the value of the boolean flag before it.
func (l line) misplacedBool(word string) bool {
	_, isBool := boolWord(word)
	_, afterBool := l.flagBefore[word].(*cli.BoolFlag)
	return isBool && afterBool
}

func boolWord(word string) (value, ok bool) {
	word = strings.ToLower(word)
	value = slices.Contains([]string{"true", "yes", "on", "1"}, word)
	return value, value || slices.Contains([]string{"false", "no", "off", "0"}, word)
}

// meaningOf guesses what the operator meant by a stray word.
func (l line) meaningOf(c *cli.Context, word string) string {
	before, asFlag := l.flagBefore[word], strings.TrimLeft(word, "-–—")
	asFlag, _, _ = strings.Cut(asFlag, "=")
	_, afterList := before.(*cli.StringSliceFlag)
	isYAML := slices.Contains([]string{".yml", ".yaml"}, strings.ToLower(filepath.Ext(word)))
	switch {
	case l.misplacedBool(word):
		value, _ := boolWord(word)
		return fmt.Sprintf("write --%s=%t, as one word", before.Names()[0], value)
	case word == "":
		return "is a variable empty?"
	case flagNamed(c.Command, asFlag) != nil:
		return "did you mean the flag --" + flagNamed(c.Command, asFlag).Names()[0] + "?"
	case afterList:
		return fmt.Sprintf("repeat --%s for each value, or join them with commas", before.Names()[0])
	case c.Command.ArgsUsage != "":
		return "run it once for each"
	case isYAML && flagNamed(c.Command, "config") != nil:
		return "name the cluster's file with --config"
	}
	return usualMeaning(c.Command)
}

func usualMeaning(command *cli.Command) string {
	switch {
	case command.Name == "remove":
		return "it removes the whole cluster. To remove one node, delete it from cluster.yml and run `rke up`"
	case command.Name == "config":
		return "name the file to write with --name, or a version with --version"
	case flagNamed(command, "name") != nil:
		return "a snapshot is named with --name"
	case flagNamed(command, "service") != nil:
		return "to rotate one service, use --service"
	case flagNamed(command, "limit") != nil:
		return "to change only some hosts, name them with --limit"
	case flagNamed(command, "from") != nil:
		return "name a survivor with --from"
	}
	return "`" + command.HelpName + " --help` lists the flags"
}
