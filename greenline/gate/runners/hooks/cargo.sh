# `cargo test`, so that each test program starts through rust.sh. stand_in.sh sources this.

cargo_test() {
    host=$(rustc -vV | sed -n 's/^host: //p' | tr 'a-z.-' 'A-Z__')
    GREENLINE_RUST_TESTS=$(mktemp)
    export "CARGO_TARGET_${host}_RUNNER=$GREENLINE_HOOKS/rust.sh" CARGO_TERM_COLOR=never GREENLINE_RUST_TESTS
    [ -n "$GREENLINE_STOP_EARLY" ] || has_any "$*" --no-fail-fast || set -- --no-fail-fast "$@"
    if list_programs "$@" || has_any "$*" --test '--test=*' --lib '--bin*' --doc '--example*' '--bench*'; then
        real_test "$@"
    else
        each_target "$@"
    fi
    code=$?
    rm -f "$GREENLINE_RUST_TESTS"
    return $code
}

# Builds the test programs, and has Cargo say which they are. Where it puts them differs between its releases.
list_programs() {
    format=
    for word; do
        shift
        case $format$word in
        --message-format) format=next ;;
        next* | --message-format=*) format= ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    real_test --no-run --message-format=json "$@" >"$GREENLINE_RUST_TESTS" 2>/dev/null
}

# One test file that does not compile must not hide the others.
each_target() {
    real_test --no-run "$@"
    failed=$?
    for word; do
        shift
        [ "$word" = --tests ] || [ "$word" = --all-targets ] || set -- "$@" "$word"
    done
    for target in --lib --bins --doc $(test_targets "$@"); do
        list_programs "$target" "$@"
        real_test "$target" "$@" 2>&1 | grep -E '^(test |error: could not compile)'
    done
    return $failed
}

# Cargo lists them when --test has no value.
test_targets() {
    options=
    for word; do
        [ "$word" = -- ] && break
        options="$options $(quoted "$word")"
    done
    eval "real_test $options --test" 2>&1 | sed -n 's/^    /--test=/p'
}
