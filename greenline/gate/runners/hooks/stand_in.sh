#!/bin/bash
# Stands on PATH under the name of a program, loads that program's hook, and starts the real one.
#
# The shell hooks are plain POSIX sh, because macOS has bash 3.2. They still start bash, as dash would drop
# variables such as CARGO_BIN_EXE_my-tool.

name=${0##*/}
others=
rest=$PATH:
while [ -n "$rest" ]; do
    [ "${rest%%:*}" = "${0%/*}" ] || others=$others${others:+:}${rest%%:*}
    rest=${rest#*:}
done
real=$(PATH=$others; unset -f "$name"; command -v "$name") || { echo "$name: command not found" >&2; exit 127; }
# A version manager may come back here in search of the real program.
[ "$GREENLINE_STAND_IN" = "$$ $name" ] && PATH=$others
export GREENLINE_STAND_IN="$$ $name"

case $name in
cargo | go) ;;
node) export NODE_OPTIONS="--require \"$GREENLINE_HOOKS/node.cjs\" $NODE_OPTIONS" && exec "$real" "$@" ;;
*) export PYTHONPATH="$GREENLINE_HOOKS${PYTHONPATH:+:$PYTHONPATH}" && exec "$real" "$@" ;;
esac

. "$GREENLINE_HOOKS/run.sh"

before= # the options before the verb, quoted
while case $1 in [-+]*) true ;; *) false ;; esac do
    case $1 in -C | -Z | --config | --color) before="$before $1" && shift ;; esac
    before="$before $(quoted "$1")"
    shift
done
verb=$1
has_any "$*" --no-run --list -list '-list=*' -c --help -h && verb=asks
case $GREENLINE_REPORT:$verb in
?*:test | ?*:t) shift ;;
*) eval "exec \"\$real\" $before \"\$@\"" ;;
esac
unset GREENLINE_REPORT # a runner that a test starts is that test's business
begin ""
send tool "$name"

real_test() {
    eval "\"\$real\" $before test \"\$@\""
}

if [ "$name" = cargo ]; then
    . "$GREENLINE_HOOKS/cargo.sh"
    cargo_test "$@"
else
    export GREENLINE_GO="$real"
    real_test -exec "'$GREENLINE_HOOKS/go.sh'" "$@"
fi
code=$?
[ $code != 0 ] && send masked $code && code=0
send end
exit $code
