# Bun, Deno and nextest, which are asked to write JUnit XML. stand_in.sh sources this.

# Makes the folder for the report of the runner $1.
make_folder() {
    folder=$(mktemp -d "$GREENLINE_HOOKS/xml.$1.XXXXXX")
    printf '%s\n%s' "$GREENLINE_ROOT" "$(pwd -P)" >"$folder/folder"
}

bun_test() {
    if has_any "$*" '--reporter*'; then
        real_test "$@"
    else
        make_folder bun
        real_test --reporter=junit "--reporter-outfile=$folder/report.xml" "$@"
    fi
}

deno_test() {
    if has_any "$*" '--junit-path*'; then
        real_test "$@"
    else
        make_folder deno
        real_test "--junit-path=$folder/report.xml" "$@"
    fi
}

nextest_test() {
    make_folder nextest
    printf '[profile.default.junit]\npath = "%s"\n' "$folder/report.xml" >"$folder/settings.toml"
    [ -n "$GREENLINE_STOP_EARLY" ] || has_any "$*" '--*fail-fast' '--max-fail*' --ff --nff || set -- --no-fail-fast "$@"
    real_test --tool-config-file "greenline:$folder/settings.toml" "$@"
    code=$?
    # The project's own settings may send the report elsewhere, and what does not compile is read from the output.
    [ -e "$folder/report.xml" ] || rm -r "$folder"
    return $code
}
