# Progress and failure, inside the node and out.

say() { echo "$(date +%T) $*"; }

fail() {
    say "FAILED: $*" >&2
    exit 1
}

# wait_for WHAT COMMAND...: the deadline is generous, for loaded machines.
wait_for() {
    local what=$1 deadline=$((SECONDS + 600))
    shift
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || fail "timed out waiting for $what"
        sleep 1
    done
}
