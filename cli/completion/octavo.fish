function __octavo_suggestions
    set -l current (commandline -ct)
    set -l words (commandline -opc) "$current"
    $words[1] complete $words[2..] 2>/dev/null; or __fish_complete_path "$current"
end
complete -c octavo -f -a '(__octavo_suggestions)'
