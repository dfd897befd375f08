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
cargo | go | bun | deno) ;;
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
case $name:$1:$2 in
cargo:nextest:run | cargo:nextest:r) runner=nextest verb="nextest run" ;;
*:test:* | cargo:t:*) runner=$name verb=test ;;
*) runner= ;;
esac
has_any "$*" --no-run --list -list '-list=*' --help -h && runner=
[ "$name" = go ] && has_any "$*" -c && runner=
[ -n "$GREENLINE_REPORT" ] && [ -n "$runner" ] || eval "exec \"\$real\" $before \"\$@\""
for word in $verb; do shift; done
unset GREENLINE_REPORT # a runner that a test starts is that test's business

real_test() {
    eval "\"\$real\" $before $verb \"\$@\""
}

case ,$GREENLINE_WITHOUT, in *,$runner,*)
    run=runner
    send "left out" "$runner"
    [ "$runner" != go ] || real_test -exec true "$@" # Go also compiles and vets the packages that have no tests
    exit
    ;;
esac

begin ""
send tool "$runner"
case $runner in
go)
    export GREENLINE_GO="$real"
    real_test -exec "'$GREENLINE_HOOKS/go.sh'" "$@"
    ;;
cargo) . "$GREENLINE_HOOKS/cargo.sh" && cargo_test "$@" ;;
*) . "$GREENLINE_HOOKS/xml.sh" && "${runner}_test" "$@" ;;
esac
code=$?
# A runner with red tests exits 0, so that the steps behind it run. The gate counts it as failed.
[ $code != 0 ] && [ -z "$GREENLINE_STOP_EARLY" ] && send masked $code && code=0
send end
exit $code
