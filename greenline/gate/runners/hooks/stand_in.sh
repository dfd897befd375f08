#!/bin/bash
# Stands on PATH under the name of a program, loads that program's hook, and starts the real one.

name=${0##*/}
others=${PATH//"${0%/*}:"/}
real=$(PATH=$others type -P "$name") || { echo "$name: command not found" >&2; exit 127; }
# A version manager may come back here in search of the real program.
[ "$GREENLINE_STAND_IN" = "$$ $name" ] && PATH=$others
export GREENLINE_STAND_IN="$$ $name"

case $name in
cargo | go) ;;
node) NODE_OPTIONS="--require \"$GREENLINE_HOOKS/node.cjs\" $NODE_OPTIONS" exec "$real" "$@" ;;
*) PYTHONPATH=$GREENLINE_HOOKS${PYTHONPATH:+:$PYTHONPATH} exec "$real" "$@" ;;
esac

before=()
while [[ $1 == [-+]* ]]; do
    [ "$1" = -C ] && before+=("$1") && shift
    before+=("$1") && shift
done
only_asks=' (--no-run|--list|-list(=[^ ]*)?|-c|--help|-h) '
if [ -z "$GREENLINE_REPORT" ] || [[ $1 != test && $1 != t ]] || [[ " $* " =~ $only_asks ]]; then
    exec "$real" "${before[@]}" "$@"
fi
shift
. "$GREENLINE_HOOKS/run.sh"
mode=$GREENLINE_REPORT
unset GREENLINE_REPORT # a runner that a test starts is that test's business
begin ""
send tool "$name"

cargo_test() {
    local host selects=' (--test|--lib|--bins?|--doc|--examples?|--bench(es)?)[ =]'
    host=$(rustc -vV | sed -n 's/^host: //p' | tr 'a-z.-' 'A-Z__')
    local -x "CARGO_TARGET_${host}_RUNNER=$GREENLINE_HOOKS/rust.sh" CARGO_TERM_COLOR=never
    local cargo=("$real" "${before[@]}" test)
    [[ " $* " == *" --no-fail-fast "* ]] || cargo+=(--no-fail-fast)
    if [[ " $* " =~ $selects ]] || "${cargo[@]}" --no-run "$@" &>/dev/null; then
        "${cargo[@]}" "$@"
        return
    fi
    # One test file that does not compile must not hide the others.
    "${cargo[@]}" --no-run "$@"
    local code=$? options=() word target
    for word; do [ "$word" = -- ] && break || [[ $word == --tests || $word == --all-targets ]] || options+=("$word"); done
    local passed_on=("${@:$(position_of_dashes "$@")}")
    for target in --lib --bins --doc $("${cargo[@]}" "${options[@]}" --test 2>&1 | sed -n 's/^    /--test=/p'); do
        "${cargo[@]}" "$target" "${options[@]}" "${passed_on[@]}" 2>&1 | grep -E '^(test |error: could not compile)'
    done
    return $code
}

position_of_dashes() {
    local at=1
    while [ $# -gt 0 ] && [ "$1" != -- ]; do shift && at=$((at + 1)); done
    echo $at
}

if [ "$name" = cargo ]; then
    cargo_test "$@"
else
    GREENLINE_GO=$real "$real" "${before[@]}" test -exec "'$GREENLINE_HOOKS/go.sh'" "$@"
fi
code=$?
[ $code != 0 ] && [ "$mode" = go-on ] && send masked && code=0
send end
exit $code
