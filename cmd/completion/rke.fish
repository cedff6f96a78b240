function __rke_next_words
    set -l words (commandline -opc)
    set -e words[1]
    rke next-words $words 2>/dev/null | string match -r '.+'
    or __fish_complete_path (commandline -ct)
end
complete -c rke -f -a '(__rke_next_words)'
