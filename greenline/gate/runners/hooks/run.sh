# One run of a compiled test runner: its line to the gate. The other shell hooks source this.

begin() {
    run=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
    send begin "$1"
}

send() {
    case $OSTYPE in darwin*) longest=470 ;; *) longest=900 ;; esac # so that a line is written in one piece
    printf "%s\t%s\t%.${longest}s\n" "$run" "$1" "$2" >>"$GREENLINE_HOOKS/channel"
}

# Reports lines of an outcome and a test's name, under the scope $1.
send_each() {
    while read -r outcome name; do send "$outcome" "$1$name"; done
}

# Says that the tests whose ids begin with $1 come from the file $2.
send_source() {
    send source "$(printf '%s\t%s' "$1" "${2#"$GREENLINE_ROOT"/}")"
}

# Whether one of the words in $1 matches one of the patterns that follow.
has_any() {
    words=" $1 "
    shift
    for pattern; do
        case $words in *" "$pattern" "*) return 0 ;; esac
    done
    return 1
}

# A word as `eval` must be given it.
quoted() {
    printf "'%s'" "$(printf '%s\n' "$1" | sed "s/'/'\\\\''/g")"
}
