# Shared by the scripts that use oxmpi from outside its checkout.
set -euo pipefail
ROOT=$(realpath "$(dirname "$0")/../..")
TARGET=$(realpath -m "${CARGO_TARGET_DIR:-$ROOT/target}")
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
unset LD_LIBRARY_PATH CARGO_TARGET_DIR
export CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

fail() { echo "FAIL: $*" >&2; exit 1; }
pass() { echo "PASS $* (at ${SECONDS}s)"; }

prints() { # text command...: the command must succeed, and its output hold the text
    local output
    output=$(timeout 120 "${@:2}") || fail "${*:2}: status $?: $output"
    [[ $output == *"$1"* ]] || fail "${*:2} printed: $output"
}

refuses() { # text command...: the command must fail, and its output hold the text
    local output
    ! output=$(timeout 120 "${@:2}" 2>&1) || fail "${*:2} succeeded"
    [[ $output == *"$1"* ]] || fail "${*:2} printed: $output"
}
